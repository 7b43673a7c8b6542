"""``python gibbs_work.py TABLE K [PHANTOM]`` times one default Gibbs fit, under this code or a release's."""

import json
import sys
import time
import warnings

import arviz
import numpy as np

from inference import Gibbs, fit
from ppl_models import AspectBernoulli, datasets

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data, model = datasets.local(sys.argv[1]), AspectBernoulli(int(sys.argv[2]), tuple(sys.argv[3:]))
    fit(model, data, Gibbs(1, 2, 4, thin=1), seed=0, progress=False, n_jobs=1)
    began = time.process_time()
    result = fit(model, data, Gibbs(), seed=0, progress=False, n_jobs=1)
    seconds = time.process_time() - began
    sizes = arviz.ess(result.posterior).data_vars.values()
    # A pinned value never moves, and ArviZ counts all its draws as effective, or none.
    least = min(float(np.nanmin(each)) for each in sizes)
    print(json.dumps({"seconds": seconds, "ess": least, "passes": not result.diagnostics().problems}))
