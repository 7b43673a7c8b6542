"""The manual: its examples run, its links lead somewhere, and its reference lists every public name.

``python tests/test_docs.py [PAGE ...]`` renews the examples' output and the pictures that they save.
"""

import io
import re
import shlex
import shutil
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill

import matplotlib.pyplot as plt
import pandas as pd
import pyro
import pytest

import inference
import ppl_models

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEED_FOSSILS = ("first-analysis.md",)
FOR_LOOKING_UP = ("reference.md", "benchmarks.md", "development.md")
EXAMPLE = re.compile(
    r"^```(?P<language>python|console)\n(?P<code>.*?)^```\n(?:\n?```output\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
WIDTH = 120


def outputs(page, command):
    """Run a page's examples in the present folder, and yield each with what it printed."""
    names = {"__name__": "__main__"}
    wide = pd.option_context("display.width", WIDTH, "display.max_columns", None)
    with pyro.get_param_store().scope(), wide:
        for example in EXAMPLE.finditer(page.read_text()):
            with redirect_stdout(io.StringIO()) as printed:
                if example["language"] == "python":
                    exec(compile(example["code"], page.name, "exec"), names)
                else:
                    done = command(shlex.split(example["code"])[1:])
                    assert done.exit_code == 0, done.stderr
                    print(done.stdout, end="")
            lines = printed.getvalue().splitlines()
            yield example, "".join(f"{fill(line, WIDTH).rstrip()}\n" for line in lines)
    plt.close("all")


def renew(page, command):
    text = page.read_text()
    with TemporaryDirectory() as folder, chdir(folder):
        for example, printed in reversed(list(outputs(page, command))):
            if example["output"] is not None:
                text = text[: example.start("output")] + printed + text[example.end("output") :]
        for picture in Path().glob("*.png"):
            if f"]({picture.name})" in text:
                shutil.copy(picture, page.parent)
    page.write_text(text)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::inference.ConvergenceWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(page, command, request, tmp_path, monkeypatch):
    if page.name in NEED_FOSSILS:
        monkeypatch.setenv("PPL_MODELS_DATA", str(request.getfixturevalue("shared_data").resolve()))
    monkeypatch.chdir(tmp_path)
    for example, printed in outputs(page, command):
        # The digits depend on the processor, so they are not compared.
        assert example["output"] is None or (example["output"] and printed), example["code"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in FOR_LOOKING_UP], ids=lambda page: page.name
)
def test_a_page_opens_with_an_example_and_its_output(page):
    text = page.read_text()
    first = EXAMPLE.search(text)
    assert text[: first.start()].count("\n") < 20
    assert first["output"] or text[first.end() :].startswith("\n![")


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


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "reference.md").read_text()
    modules = ppl_models, ppl_models.datasets, inference, inference.plots
    assert [
        name for module in modules for name in module.__all__ if not re.search(rf"[`.]{name}\b", page)
    ] == []


if __name__ == "__main__":
    from conftest import run_command

    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        renew(page, run_command)
