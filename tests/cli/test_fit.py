import csv
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from inference import MAP, denoise, fit, load
from ppl_models import MCMM, AspectBernoulli, datasets, read_table

QUICK = "fit sites.csv -k 2 --out out --restarts 1 --draws 10 --jobs 1"
FILES = {"fit.nc", "methods.txt", "report.html"} | {
    f"{name}.csv"
    for name in (
        "components",
        "profiles",
        "profile_intervals",
        "memberships",
        "membership_intervals",
        "top_attributes",
        "performance",
        "performance_by_attribute",
        "performance_by_observation",
        "ordination",
        "checks",
        "check_counts",
        "chains",
        "trace",
        "suspect_cells",
    )
}


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_fit_writes_what_the_api_gives(run, table, blank_report):
    done = run(QUICK + " --seed 3")
    expected = fit(AspectBernoulli(2), table, MAP(1, 10), seed=3, progress=False)
    assert done.exit_code == 0
    assert set(contents()) == FILES
    assert load("out/fit.nc").params.equals(expected.params)
    for name in ("profiles", "memberships"):
        np.testing.assert_allclose(
            pd.read_csv(f"out/{name}.csv", index_col=0), expected.params[name], atol=1e-6
        )
    assert "Seeking the mode" in done.stderr
    assert "Seeking the mode" not in done.stdout
    assert done.stdout.endswith(f"{Path('out/report.html')}\n")


def test_no_cell_is_a_formula_to_a_spreadsheet(run, blank_report):
    assert run(QUICK + " --quiet").stderr == ""
    cells = []
    for path in Path("out").glob("*.csv"):
        assert path.read_bytes().startswith(b"\xef\xbb\xbf")
        lines = re.sub(",(True|False)", ",0", path.read_text("utf-8-sig")).splitlines(keepends=True)
        cells += [cell for row in csv.reader(lines, quoting=csv.QUOTE_NONNUMERIC) for cell in row]
    labels = {cell for cell in cells if isinstance(cell, str)}
    assert {"'=1+1", "'@SUM(A1)", "'-x", "'+site", "007", "Çorum;=2"} <= labels
    assert not [label for label in labels if label.startswith(("=", "+", "-", "@"))]


def test_options_reach_the_reader_and_the_model(run, table, blank_report):
    counts = (3 * table + 1).T.to_csv(sep="\t")
    Path("counts.txt").write_text(f"Survey\tof 2020\n{counts}", encoding="utf-16")
    reader = "--transpose --threshold 2 --separator tab --encoding utf-16 --skip-lines 1 --row-labels true"
    model = "--model mcmm --mixing noisy_or --profile-prior 0.5,2 --membership-prior 0.7 --image-shape 3,4"
    assert run(f"{QUICK.replace('sites.csv', 'counts.txt')} {reader} {model} --no-use-prior").exit_code == 0
    result = load("out/fit.nc")
    np.testing.assert_array_equal(result.data.codes(), table)
    assert (result.model, result.method) == (MCMM(2, "noisy_or", (0.5, 2), 0.7), MAP(1, 10, False))
    assert result.data.image_shape == (3, 4)


@pytest.mark.slow
def test_a_range_fits_the_recommended_number_and_the_report_can_be_rebuilt(run):
    assert run(QUICK.replace("-k 2", "-k 1-3") + " --folds 3 --title Sites").exit_code == 0
    scores = pd.read_csv("out/comparison.csv")
    assert list(scores["n_components"]) == [1, 2, 3]
    assert list(scores["recommended"]) == [False, True, False]
    assert load("out/fit.nc").model.n_components == 2
    assert "--force" in run("report out").stderr
    assert run("report out --out again.html --title Again").exit_code == 0
    for path, title in [("out/report.html", "Sites"), ("again.html", "Again")]:
        assert re.search(f"<h1>{title}</h1>.*AspectBernoulli\\(3\\)", Path(path).read_text("utf-8"), re.S)


def test_results_are_replaced_only_by_force(run, blank_report):
    run(QUICK)
    Path("out/comparison.csv").write_text("of an earlier run")
    Path("out/notes.txt").write_text("mine")
    before = contents()
    refused = run(QUICK + " --seed 1")
    assert (refused.exit_code, contents()) == (1, before)
    assert "--force" in refused.stderr
    assert run(QUICK + " --seed 1 --force").exit_code == 0
    assert load("out/fit.nc").seed == 1
    assert set(contents()) == FILES | {"notes.txt"}


def test_a_second_command_cannot_write_in_the_same_folder(run, blank_report, intercepted):
    def fit_beside_another(go_on, *arguments):
        if waiting:
            others.append(run(waiting.pop()))
        return go_on(*arguments)

    waiting, others = [QUICK + " --seed 1 --force"], []
    with intercepted("inference.cli.training.run_method", fit_beside_another):
        first = run(QUICK)
    assert (first.exit_code, others[0].exit_code, load("out/fit.nc").seed) == (0, 1, 0)
    assert "Another command is writing in out" in others[0].stderr


@pytest.mark.parametrize(
    "inputs", ["memberships.csv", "link.csv", "sites.csv --metadata comparison.csv", "."]
)
def test_no_input_is_replaced(run, table, inputs):
    table.to_csv("memberships.csv")
    table.to_csv("comparison.csv")
    os.link("memberships.csv", "link.csv")
    before = contents(".")
    failed = run(f"fit {inputs} -k 2 --out . --force")
    assert (failed.exit_code, contents(".")) == (1, before)
    assert "is an input" in failed.stderr


def test_guarded_labels_come_back(run, table, blank_report):
    table = table.rename(index={"site 0": "'=1+1", "site 1": "'t Zand"})
    table.to_parquet("sites.parquet")
    run(QUICK.replace("sites.csv", "sites.parquet"))
    assert run("denoise out --out clean.csv").exit_code == 0
    clean = read_table("clean.csv", threshold=0.5, metadata="out/memberships.csv")
    assert (list(clean.observations), list(clean.attributes)) == (list(table.index), list(table.columns))
    assert clean.metadata.notna().all(axis=None)
    by_pandas = pd.read_csv("clean.csv", index_col=0).round()
    assert list(load("out/fit.nc").data.match_columns(by_pandas).attributes) == list(table.columns)


def test_sheets_describe_the_rows_and_the_columns(run, table, blank_report):
    with pd.ExcelWriter("more.xlsx") as book:
        pd.DataFrame({"elev": range(40)}).to_excel(book, sheet_name="Sites", index=False)
        pd.DataFrame({"mass": range(12)}, table.columns).iloc[::-1].to_excel(book, sheet_name="Traits")
    more = "--metadata more.xlsx#Sites --join-on line --attribute-metadata more.xlsx#Traits"
    assert run(f"{QUICK} {more} --visits false --no-transpose").exit_code == 0
    data = load("out/fit.nc").data
    assert (list(data.metadata["elev"]), list(data.attribute_metadata["mass"])) == (
        [*range(40)],
        [*range(12)],
    )
    assert "is an input" in run(f"denoise out sites.csv {more} --out more.xlsx --force").stderr


def test_the_advice_can_be_pasted(run, table, blank_report):
    (table * 0.1).assign(**{"day's year": range(1980, 2020)}).to_csv("cover.csv")
    line = QUICK.replace("sites.csv", "cover.csv")
    advice = re.search(r"with (--drop .*?)\. .*(--threshold any)", run(line).stderr)
    assert run(f"{line} {advice[1]} {advice[2]} --no-quotes").exit_code == 0
    np.testing.assert_array_equal(load("out/fit.nc").data.codes(), table)


@pytest.mark.slow
def test_an_interrupted_svi_run_resumes_to_the_same_result(run, blank_report, ctrl_c_after_checkpoint):
    line = QUICK + " --method svi --steps 30 --checkpoint-every 10 -q"
    run(line.replace("--out out", "--out unbroken"))
    with ctrl_c_after_checkpoint():
        stopped = run(line)
    assert (stopped.exit_code, set(contents())) == (130, {"checkpoint.npz"})
    assert "resume" in stopped.stderr
    resumed = run(line + " --seed 7")
    assert "Resuming from" in resumed.stderr
    assert f"seed {load('unbroken/fit.nc').seed})" in resumed.stdout
    assert load("out/fit.nc").seed == load("unbroken/fit.nc").seed != 7
    assert load("out/fit.nc").posterior.equals(load("unbroken/fit.nc").posterior)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nowhere.csv -k 2", "nowhere.csv"),
        ("counts.csv -k 2", "--threshold"),
        ("counts.csv -k 2 --threshold some", "--threshold must be a number or 'any'"),
        ("sites.csv -k 2 --split ,", "--split does not apply"),
        ("sites.csv -k 0", "--components must be a whole number"),
        ("sites.csv -k 5-2", "rising range"),
        ("sites.csv -k 2 --mixing sigmoid", "--mixing does not apply to --model aspect-bernoulli"),
        ("sites.csv -k 2 --method map --chains 2", "use --method gibbs or nuts"),
        ("sites.csv -k 2 --draws 0 --method gibbs", "--draws must be"),
        ("sites.csv -k 2 --model logistic-pca --method em", "EM cannot fit LogisticPCA"),
        ("sites.csv -k 2 --folds 3", "--folds applies only to several models"),
        ("sites.csv -k 2 --profile-prior flat", "--profile-prior takes numbers"),
        ("sites.csv -k 2 --phantoms both", "--components 2 counts the pinned phantoms"),
        ("sites.csv -k 2 --group-by region", "--group-by must be a metadata column"),
        ("sites.csv -k 2 --image-shape 5,5", "product is 12"),
        ("sites.csv -k 2 --encoding klingon", "klingon"),
        ("sites.csv -k 2 --out sites.csv", "Cannot write in"),
    ],
)
def test_bad_input_gives_one_message_and_no_files(run, table, arguments, words):
    (table * np.arange(12)).to_csv("counts.csv")
    failed = run(f"fit --out out -q {arguments}")
    assert (failed.exit_code, failed.stdout, failed.stderr.count("\n")) == (1, "", 1)
    assert words in failed.stderr
    assert not Path("out").exists()


@pytest.mark.long
def test_the_demo_is_repeatable_and_its_sentence_is_true(run, blank_report, monkeypatch):
    some_digits = datasets.digits().take(slice(200))
    monkeypatch.setattr(datasets, "digits", lambda: some_digits)
    monkeypatch.setattr("inference.cli.demonstration.EM", lambda: MAP(2, 20))
    monkeypatch.setattr("inference.cli.demonstration.MAP", lambda: MAP(2, 20))
    for suffix in ("", "-2"):
        done = run("demo --jobs 1")
        folders = [Path("demo-results", name + suffix) for name in ("aspect-bernoulli", "mcmm")]
        assert done.stdout.split()[-2:] == [str(folder / "report.html") for folder in folders]
        assert all((folder / "picture.png").read_bytes().startswith(b"\x89PNG") for folder in folders)
        assert [type(load(folder / "fit.nc").model) for folder in folders] == [AspectBernoulli, MCMM]
    blank = load(folders[0] / "fit.nc").data.codes() == 0
    restored = blank & (denoise(load(folders[0] / "fit.nc")).to_numpy() > 0.5)
    said, ink = " ".join(done.stdout.split()), some_digits.codes() == 1
    assert f"erased {ink[blank].sum():,} pixels" in said
    assert (
        f"the {restored.sum():,} that it thought likely, {ink[restored].mean():.0%} of them rightly" in said
    )


def test_fit_counts_the_suspect_cells_and_writes_the_corrected_table(run, table, blank_report, monkeypatch):
    monkeypatch.setattr("inference.cli.corrections.FEWEST_LISTED", 2)
    monkeypatch.setattr("inference.cli.corrections.FIRST_TRY", 3)
    (table * (np.random.default_rng(0).random(table.shape) > np.linspace(0, 0.9, 40)[:, None])).to_csv(
        "thin.csv"
    )
    line = "fit thin.csv -k 3 --phantoms absence --out out --restarts 1 --draws 10 --jobs 1 --force"
    done, result = run(line), load("out/fit.nc")
    chances = denoise(result).to_numpy()
    np.testing.assert_allclose(pd.read_csv("out/corrected.csv", index_col=0), chances, atol=1e-6)
    likely = np.sort(chances[(result.data.codes() == 0) & (chances >= 0.5)])[::-1]
    assert len(likely) > 3
    assert f"wrong than right: {len(likely)}." in done.stdout
    np.testing.assert_allclose(pd.read_csv("out/suspect_cells.csv")["probability"], likely, atol=1e-6)
    assert "predictive checks" in done.stdout or "The check of" in done.stdout
    assert run("suspects out --above 0 --out all.csv").exit_code == 0
    assert len(pd.read_csv("all.csv")) == (result.data.codes() == 0).sum()

    monkeypatch.setattr("inference.cli.corrections.MOST_LISTED", 3)
    monkeypatch.setattr("inference.cli.corrections.MOST_CORRECTED_CELLS", 100)
    large = run(line).stdout
    assert "at least 3." in large
    assert "ppl-models denoise out" in large
    assert not Path("out/corrected.csv").exists()
