import numpy as np
import pandas as pd

from inference import EM, fit
from inference.analysis.matching import descent
from ppl_models import BernoulliMixture

# Three groups of rows. The last two are much alike, and so are one component until there are three.
GROUPS = np.repeat(np.arange(3), (50, 30, 20))
BLOCKS = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 0], [0, 0, 1, 1, 0, 1]]).repeat(8, 1)
TABLE = pd.DataFrame(np.random.default_rng(0).random((100, 48)) < 0.05 + 0.9 * BLOCKS[GROUPS])


def test_a_component_that_does_not_split_hands_all_to_one_heir():
    two, three = (
        fit(BernoulliMixture(size), TABLE, EM(draws=0), seed=0, progress=False, n_jobs=1) for size in (2, 3)
    )
    first = two.params["memberships"].to_numpy()[0].argmax()
    np.testing.assert_allclose(descent(two, three)[first], [1, 0, 0], atol=0.01)
