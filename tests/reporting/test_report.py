import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from dataclasses import dataclass
from html import unescape
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
from matplotlib import pyplot

from inference import EM, MAP, NUTS, SVI, Gibbs, fit, report
from ppl_models import MCMM, AspectBernoulli, BernoulliMixture, BinaryMatrix, LogisticPCA, Model, Parameter

pytestmark = pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")

SECTIONS = ["Verdict", "Data", "Components", "Memberships", "Fit", "Noise", "Checks", "Methods"]
MARKUP = '<script>document.title="x"</script>'
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@dataclass(frozen=True)
class Squared(Model):
    def parameters(self):
        return {
            "profiles": Parameter(("component", "attribute"), dist.Beta(2.0, 3.0)),
            "memberships": Parameter(("observation", "component"), dist.Beta(1.0, 1.0)),
        }

    def probability(self, params):
        return (params["memberships"] @ params["profiles"] / self.n_components) ** 2


@pytest.fixture(scope="module")
def data():
    profiles = np.kron(np.eye(2), np.ones(3)) * 0.9 + 0.05
    cells = AspectBernoulli(2).simulate(24, params={"profiles": profiles}, seed=0).data.to_frame().to_numpy()
    rows = [f"<i>site {n}</i>" for n in range(24)]
    columns = [MARKUP, "$x^$", "{{ 7 * 7 }}", "日本", "a & b", "w" * 150]
    regions = pd.DataFrame({"region": ["north", "south"] * 12}, rows)
    return BinaryMatrix(cells, observations=rows, attributes=columns, metadata=regions)


def fitted(model, data, method):
    return fit(model, data, method, seed=11, progress=False, n_jobs=1)


@pytest.fixture(scope="module")
def result(data):
    model = AspectBernoulli(3, "absence", profile_prior=(0.7, 1.3), membership_prior=0.4)
    return fitted(model, data, EM(2, 20)).rename_components({0: "<b>wood</b>"})


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    before = dict(matplotlib.rcParams), pyplot.get_fignums()
    path = report(result, tmp_path_factory.mktemp("report") / "page.html", title=MARKUP, group_by="region")
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == before
    return path


def sections_of(path):
    found = re.findall(r"<h2>(\w+)</h2>(.*?)</section>", path.read_text(encoding="utf-8"), re.S)
    return {name: unescape(re.sub(r"<[^>]*>", " ", body)) for name, body in found}


def test_the_page_tells_the_fit_in_order(page, result):
    sections = sections_of(page)
    assert list(sections) == SECTIONS
    assert all(note in sections["Verdict"] for note in result.diagnostics().notes)
    assert "24 observations x 6 attributes" in sections["Data"]
    assert "2 (absence phantom)" in sections["Components"]
    assert "false absence" in sections["Noise"]
    for words in ("Beta(0.7, 1.3)", "Dirichlet(0.4)", "seed was 11", f"torch {result.versions['torch']}"):
        assert words in sections["Methods"]


def test_the_printed_call_repeats_the_fit(page, result):
    call = re.search(r"fit\(.*\)", sections_of(page)["Methods"])[0]
    again = eval(call, {"fit": fit, "AspectBernoulli": AspectBernoulli, "EM": EM, "data": result.data})
    np.testing.assert_array_equal(again.params["profiles"], result.params["profiles"])


def test_labels_stay_text_and_nothing_is_fetched(page):
    html = page.read_text(encoding="utf-8")
    assert not re.search(r"<(script|i|b|link)\b", html)
    assert all(text in sections_of(page)["Components"] for text in (MARKUP, "{{ 7 * 7 }}", "<b>wood</b>"))
    assert all(address.startswith(("#", "data:")) for address in re.findall(r'(?:src|href)="([^"]*)"', html))
    drawings = [ElementTree.fromstring(b64decode(text)) for text in re.findall(r'src="data:.*?,(.*?)"', html)]
    assert {"$x^$", "日本", "a & b", "north"} <= {text for each in drawings for text in each.itertext()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "method", "words"),
    [
        (MCMM(2), SVI(steps=5, draws=10, restarts=1), ["Problem: Not converged", "stretched over [-1, 1]"]),
        (
            BernoulliMixture(2),
            Gibbs(2, 5, 10, thin=1),
            ["were estimated with the rest", "2 chains of 10 draws, 1 sweep apart", "largest R-hat was"],
        ),
        (LogisticPCA(1), NUTS(1, 5, 5, max_tree_depth=2), ["has no phantoms", "intercept, Normal(0, 3)"]),
        (
            Squared(2),
            MAP(1, 0, False, max_iterations=20),
            ["the model Squared", "Beta(2, 3)", "maximum-likelihood"],
        ),
    ],
)
def test_every_model_and_method_gets_a_whole_report(data, model, method, words, tmp_path):
    sections = sections_of(
        report(fitted(model, BinaryMatrix(data, image_shape=(2, 3)), method), tmp_path / "r")
    )
    text = " ".join(sections.values())
    assert list(sections) == SECTIONS
    assert "Not shown" not in text
    assert [each for each in words if each not in text] == []


def test_a_part_that_cannot_be_made_says_why(tmp_path, monkeypatch):
    result = fitted(AspectBernoulli(1), [[1, 0, 1]], EM(1, 0))
    monkeypatch.setenv("PPL_MODELS_MEMORY_GB", "0.00001")
    sections = sections_of(report(result, tmp_path / "page.html"))
    assert re.search(r"Not shown: .* memory budget", sections["Checks"])
    assert "No component is a phantom" in sections["Noise"]
    assert "without intervals" in sections["Methods"]


def test_a_bad_argument_leaves_the_earlier_page(page, result):
    before = page.read_bytes()
    with pytest.raises(ValueError, match="order_by must be a metadata column"):
        report(result, page, order_by="age")
    assert page.read_bytes() == before


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
def test_the_page_loads_in_chromium_at_desktop_and_phone_width(page, tmp_path):
    # The page may run no script, so another that frames it takes the measurements.
    frames = "".join(f'<iframe src="{page.as_uri()}" width="{width}"></iframe>' for width in (1200, 360))
    probe = tmp_path / "probe.html"
    probe.write_text(
        frames
        + """<script>onload = () => document.body.textContent = JSON.stringify(
            [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
                overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
                drawn: [...page.images].map(image => image.naturalWidth > 0),
                scripts: page.scripts.length,
                headings: [...page.querySelectorAll("h2")].map(heading => heading.textContent),
            })))</script>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run(
        [*command, probe.as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    expected = {"overflow": 0, "drawn": [True] * 11, "scripts": 0, "headings": SECTIONS}
    assert json.loads(re.search(r"<body>(.*)</body>", shown.stdout, re.S)[1]) == [expected, expected]
