"""The manual: its examples run, its links lead somewhere, and its API page lists every public name."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pyro
import pytest

import inference
import ppl_models

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    with pyro.get_param_store().scope():
        for example in examples(page):
            exec(compile(example, page.name, "exec"), names)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_links_to_every_page_and_notebook():
    readme = PAGES[0].read_text()
    paths = [path.relative_to(ROOT).as_posix() for path in (*PAGES[1:], *ROOT.glob("notebooks/*.ipynb"))]
    assert [path for path in paths if f"({path})" not in readme] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text()
    modules = ppl_models, ppl_models.datasets, inference, inference.plots
    assert [name for module in modules for name in module.__all__ if not re.search(rf"`{name}\b", page)] == []
