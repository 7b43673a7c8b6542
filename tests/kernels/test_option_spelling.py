import inspect
import pickle
from dataclasses import fields

import pytest

from inference.cli import options
from inference.cli.arguments import MODELS, whole_numbers
from inference.cli.messages import spelled
from inference.methods.choice import METHODS
from ppl_models import RepeatVisits, read_table
from ppl_models.errors import Message, Option, OptionError


def names(*kinds):
    return {field.name for kind in kinds for field in fields(kind)}


def test_every_argument_of_the_api_has_an_option():
    assert names(options.ReaderOptions) == set(inspect.signature(read_table).parameters) - {"path"}
    assert names(options.ModelOptions) == names(*MODELS.values(), RepeatVisits) - {"n_components", "model"}
    assert names(options.MethodOptions) == names(*METHODS.values()) - {"callback"}
    assert set(options.ModelName) == set(MODELS)
    assert set(options.MethodName) == set(map(str.lower, METHODS))


def test_ranges_and_lists():
    assert whole_numbers("n_components", "8, 2-4,3") == [2, 3, 4, 8]


@pytest.mark.parametrize(
    ("option", "in_python", "typed"),
    [
        (Option("max_iterations"), "max_iterations", "--max-iterations"),
        (Option("n_components", 3), "n_components=3", "--components 3"),
        (Option("header", True), "header=True", "--header"),
        (Option("header", False), "header=False", "--no-header"),
        (Option("transpose", False), "transpose=False", "--no-transpose"),
        (Option("row_labels", False), "row_labels=False", "--row-labels false"),
        (Option("separator", "\t"), "separator='\\t'", "--separator tab"),
        (Option("split", ";"), "split=';'", "--split ';'"),
        (Option("drop", ["a b", " "]), "drop=['a b', ' ']", "--drop 'a b' --drop ' '"),
        (Option("profile_prior", (0.5, 2)), "profile_prior=(0.5, 2)", "--profile-prior 0.5,2"),
        (Option("callback", None), "callback=None", "callback=None"),
    ],
)
def test_each_front_end_spells_an_option_and_leaves_the_text_alone(option, in_python, typed):
    error = OptionError("The label header=True repeats. ", Message("Set ", option), ".")
    # A worker process sends its error by pickle.
    for each in error, pickle.loads(pickle.dumps(error)):
        assert (str(each),) == each.args == (f"The label header=True repeats. Set {in_python}.",)
        assert spelled(each) == f"The label header=True repeats. Set {typed}."
