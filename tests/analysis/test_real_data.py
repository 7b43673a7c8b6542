"""The papers' claims, with default settings."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from inference import EM, denoise, expand_query, noise_share, phantoms, recovery_check
from ppl_models import AspectBernoulli, datasets


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "written", "most_noise", "target"), [("absence", 0, 0.8, 0.91), ("presence", 1, 0.5, 0.90)]
)
def test_corroded_digits_are_restored(shared_data, quiet_fit, kind, written, most_noise, target):
    clean, rng = datasets.local("digits_mfeat").codes()[::2], np.random.default_rng(0)
    rates = rng.uniform(0, most_noise, len(clean)) * (rng.random(len(clean)) < 0.7)
    recorded = np.where(rng.random(clean.shape) < rates[:, None], written, clean)
    result = quiet_fit(AspectBernoulli(15), recorded, EM())
    assert kind in set(phantoms(result)["kind"])
    in_doubt = recorded == written
    assert roc_auc_score(clean[in_doubt], denoise(result).to_numpy()[in_doubt]) >= target


def test_a_query_on_government_and_security_expands_to_cryptography(shared_data, quiet_fit):
    data = datasets.local("news4_400x100")
    result = quiet_fit(AspectBernoulli(5), data, EM())
    assert list(phantoms(result)["kind"]) == ["absence"]
    words = expand_query(result, "govern secur").index
    assert {"kei", "encrypt", "clipper", "chip"} <= set(words)
    home_group = data.to_frame().groupby(data.metadata["group"]).mean()[words].idxmax()
    # Words such as "say" are frequent in every topic, this one included.
    assert (home_group[:5] == "sci.crypt").all()
    assert (home_group == "sci.crypt").sum() >= 8


@pytest.mark.slow
def test_the_fossils_phantom_is_strongest_at_the_poorest_sites(shared_data, quiet_fit):
    data = datasets.local("paleo_501x139")
    result = quiet_fit(AspectBernoulli(4), data, EM())
    assert list(phantoms(result)["kind"]) == ["absence"]
    assert np.corrcoef(noise_share(result)["absence"], data.row_ones)[0, 1] < -0.75
    auc = recovery_check(result, progress=False, n_jobs=1)["auc"]
    assert list(auc.index) == ["model probability", "probability of noise", "column means", "chance"]
    assert auc.idxmax() == "model probability"
