import inspect
import subprocess
import sys
from dataclasses import fields

import pytest

from inference.cli import options
from inference.cli.arguments import MODELS, whole_numbers
from inference.cli.messages import with_flags
from inference.methods.pairing import METHODS
from ppl_models import RepeatVisits, read_table


def names(*kinds):
    return {field.name for kind in kinds for field in fields(kind)}


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "inference.cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "Usage" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "torch", "numba", "matplotlib", "ppl_models"}


def test_every_argument_of_the_api_has_an_option():
    assert names(options.ReaderOptions) == set(inspect.signature(read_table).parameters) - {"path"}
    assert names(options.ModelOptions) == names(*MODELS.values(), RepeatVisits) - {"n_components", "model"}
    assert names(options.MethodOptions) == names(*METHODS.values()) - {"callback"}
    assert set(options.ModelName) == set(MODELS)
    assert set(options.MethodName) == set(map(str.lower, METHODS))


def test_ranges_and_lists():
    assert whole_numbers("n_components", "8, 2-4,3") == [2, 3, 4, 8]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Set header=True or header=False.", "Set --header or --no-header."),
        ("Set row_labels=False, or use layout='long'.", "Set --row-labels false, or use --layout 'long'."),
        (
            "Set blanks to 'absent'. Raise max_iterations.",
            "Set --blanks to 'absent'. Raise --max-iterations.",
        ),
        ("Set quotes=False or split=','.", "Set --no-quotes or --split ','."),
        ("Set missing_values=['N/A', ''].", "Set --missing-values N/A --missing-values ''."),
        ("Name them in metadata or row_labels.", "Name them in --metadata or --row-labels."),
        ("The header repeats 'skip_lines' in a/row_labels.csv.", None),
        ("The table's columns are 'n_jobs' and 'b'.", None),
    ],
)
def test_messages_name_options_but_leave_labels_and_paths(message, expected):
    assert with_flags(message) == (expected or message)
