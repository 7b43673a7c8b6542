"""A command that fails or is killed loses no finished fit, and leaves no folder of two runs."""

import errno
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from inference import Fit, load

EARLIER = "fit sites.csv -k 2 --out out --restarts 1 --draws 10 --jobs 1 -q"
LATER = EARLIER.replace("-k 2", "-k 3") + " --force"
RANGE = EARLIER.replace("-k 2", "-k 1-2 --folds 2")
FOLD_FIT = "inference.analysis.comparison.refit"
needs_unix = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL and limits on files")


@pytest.fixture(autouse=True)
def places(tmp_path, monkeypatch):
    """A page that tells the runs apart and costs nothing, and a home and a temporary folder of our own."""
    monkeypatch.setattr(
        "inference.cli.training.report", lambda result, path, **_: path.write_text(repr(result.model))
    )
    for name in "home", "temporary":
        (tmp_path / name).mkdir()
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))


def listing(folder="out"):
    return {path.name: path.is_file() and path.read_bytes() for path in Path(folder).iterdir()}


def visible(folder="out"):
    return {name: content for name, content in listing(folder).items() if not name.startswith(".")}


@pytest.fixture
def calls(intercepted):
    """Start a list of the calls of a dotted name, to count the fits that a command makes anew."""

    def listed(name):
        made = []
        patches.enter_context(
            intercepted(name, lambda call, *given, **named: made.append(given) or call(*given, **named))
        )
        return made

    with ExitStack() as patches:
        yield listed


def before_each_change(monkeypatch, act):
    """Call ``act`` whenever a file under out is about to be renamed or deleted."""

    def changed(step, *paths, **options):
        if "out" in Path(paths[-1]).parts and os.path.lexists(paths[0]):
            act()
        return step(*paths, **options)

    for name in "replace", "unlink":
        monkeypatch.setattr(os, name, partial(changed, getattr(os, name)))


@pytest.fixture
def both_runs(run):
    """The files of the earlier run, which stay in the folder "earlier", and those of the later."""
    run(LATER)
    later = listing()
    shutil.rmtree("out")
    run(EARLIER)
    shutil.copytree("out", "earlier")
    return listing(), later


def restore(source):
    shutil.rmtree("out")
    shutil.copytree(source, "out")


def assert_one_run(earlier, later):
    assert visible().items() <= earlier.items() or visible().items() <= later.items()


@pytest.mark.slow
@pytest.mark.parametrize("is_forced", [True, False])
def test_a_kill_at_any_stage_is_made_good_by_the_same_command(run, both_runs, calls, monkeypatch, is_forced):
    line, stages = LATER if is_forced else LATER.removesuffix(" --force"), []
    if not is_forced:
        shutil.rmtree("out")
    # A copy of the folder is what a kill at that moment would leave.
    with monkeypatch.context() as patch:
        before_each_change(patch, lambda: stages.append(shutil.copytree("out", f"stage-{len(stages)}")))
        run(line)
    fits = calls("inference.cli.training.run_method")
    # The last is the removal of the lock, when the command has ended.
    for stage in stages[:-1]:
        restore(stage)
        assert_one_run(*both_runs)
        assert run(line).exit_code == 0
        assert listing() == both_runs[1]
    assert len(stages) > len(both_runs[1])
    assert len(fits) == 1, "Only a kill before the fit's own file is whole costs the fit."


@pytest.mark.slow
def test_a_disk_that_fails_from_any_stage_on_loses_no_fit(run, both_runs, monkeypatch):
    def fail_when_due(changes, stage):
        if next(changes) >= stage:
            raise OSError(errno.EROFS, "Read-only file system")

    for stage in count():
        restore("earlier")
        with monkeypatch.context() as patch:
            before_each_change(patch, partial(fail_when_due, count(), stage))
            done = run(LATER)
        assert_one_run(*both_runs)
        if not done.exit_code:
            break
        assert (done.exit_code, done.stderr.count("\n")) == (1, 1)
        assert "Read-only file system" in done.stderr
        assert (
            Path(re.search(r"(?:kept|saved) as (.*?\.nc)", done.stderr)[1]).read_bytes()
            == both_runs[1]["fit.nc"]
        )
    assert stage > len(both_runs[1])


def test_a_fit_is_kept_in_the_first_place_that_has_room(run, monkeypatch):
    def unless_near(path, content, write=Path.write_bytes):
        if "home" not in path.parts[-3:]:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", unless_near)
    failed = run(EARLIER)
    (kept,) = Path("home").glob("*/fit.nc")
    assert (failed.exit_code, load(kept).model.n_components) == (1, 2)
    assert str(kept) in failed.stderr
    assert set(listing(".")) == {"sites.csv", "home", "temporary"}


def test_another_command_does_not_discard_a_finished_fit_unasked(run, monkeypatch):
    def interrupted_once(*_):
        monkeypatch.setattr(Fit, "save", save)
        raise KeyboardInterrupt

    save = Fit.save
    monkeypatch.setattr(Fit, "save", interrupted_once)
    assert run(EARLIER).exit_code == 130
    assert "is the finished fit of another command" in run(EARLIER + " --seed 1").stderr
    assert run(EARLIER + " --seed 1 --force").exit_code == 0
    assert (load("out/fit.nc").seed, listing()) == (1, visible())


@pytest.mark.parametrize("change", ["", "table", "--seed 1", "--holdout rows", "--profile-prior 1,1"])
def test_only_the_same_comparison_goes_on_from_its_finished_fits(run, table, calls, intercepted, change):
    def stop_at_the_fourth(refit, *given):
        if len(fits) == 3:
            raise KeyboardInterrupt
        return refit(*given)

    fits = calls(FOLD_FIT)
    with intercepted(FOLD_FIT, stop_at_the_fourth):
        assert "again to resume" in run(RANGE).stderr
    if change == "table":
        table.iloc[::-1].to_csv("sites.csv")
    line = f"{RANGE} {change.removeprefix('table')}"
    assert run(line).exit_code == 0
    assert len(fits) == 3 + (4 if change else 1)
    run(line.replace("--out out", "--out unbroken"))
    assert listing() == listing("unbroken")


CHILD = """
import os, pkgutil, resource, signal
from importlib.metadata import entry_points
from unittest.mock import patch
main = entry_points(group="console_scripts")["ppl-models"].load()
patch("inference.cli.training.report", lambda result, path, **_: path.write_text(repr(result.model))).start()
{}
main()
"""
KILLED_AT_THE_THIRD_FIT = f"""
refit, fits = pkgutil.resolve_name({FOLD_FIT!r}), iter(range(9))
die_or_fit = lambda *given: os.kill(os.getpid(), signal.SIGKILL) if next(fits) == 2 else refit(*given)
patch({FOLD_FIT!r}, die_or_fit).start()
"""


def run_in_child(line, preparation):
    command = [sys.executable, "-c", CHILD.format(preparation), *line.split()]
    folders = {"HOME": str(Path("home").resolve()), "TMPDIR": str(Path("temporary").resolve())}
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | folders)


@pytest.mark.slow
@needs_unix
def test_a_comparison_goes_on_in_another_process_after_a_kill(run, calls):
    assert run_in_child(RANGE, KILLED_AT_THE_THIRD_FIT).returncode == -signal.SIGKILL
    fits = calls(FOLD_FIT)
    assert (run(RANGE).exit_code, len(fits), listing()) == (0, 2, visible())


@pytest.mark.slow
@needs_unix
def test_a_limit_on_the_size_of_files_costs_neither_the_run_nor_its_fit(run):
    line = "fit sites.csv -k 2 --out out --method gibbs --chains 2 --tune 5 --draws 90 --jobs 1 -q"
    failed = run_in_child(line, "resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))")
    assert failed.returncode == 1
    assert "checkpoint.npz could not be written: File too large" in failed.stderr
    subprocess.run(re.search("`(cat .*?)`", failed.stderr)[1], shell=True, check=True)
    run(line.replace("--out out", "--out unlimited"))
    assert load("fit.nc").posterior.equals(load("unlimited/fit.nc").posterior)
