"""The long and basket layouts."""

import pytest

from ppl_models import BinaryMatrix

LONG, BASKETS = {"layout": "long"}, {"layout": "baskets"}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("site,genus / p,a / q,a / q,b / q,b / r,", LONG),
        ("p,a / q,a / q,b / r,", {**LONG, "header": False}),
        (",site,genus / 1,p,a / 2,q,a / 3,q,b / 4,r,", LONG),
        ("site,genus,n / p,a,3 / q,a,1 / q,b,2 / q,b,5 / r,,", {**LONG, "threshold": 1}),
        ("site,genus,n / p,a,1 / p,b,0 / q,a,1 / q,b,1 / r,a,0 / r,b,0", LONG),
        ("site,genus,n / p,a,1 / q,a,1 / q,b,1 / r,a,0", {**LONG, "blanks": "absent"}),
        ("by,genus,site,day / m,a,p,1 / m,a,q,2 / k,b,q,2 / k,,r,3", {**LONG, "columns": ["site", "genus"]}),
        ("g,s,n / a,p,1 / a,q,1 / b,q,1 / b,r,0", {**LONG, "transpose": True, "blanks": "absent"}),
        (
            "s,g,n / p,a,3 / q,a;b,1 / NA,b,2 / r,NA,NA",
            {**LONG, "threshold": 1, "split": ";", "missing_values": "NA"},
        ),
        (
            "s,g,n / p,a,1 / p,a,0 / q,a,NA / q,a,2 / q,b,1 / r,a,NA / r,a,0",
            {**LONG, "threshold": "any", "blanks": "absent"},
        ),
        ("s,by,g / p,m,a / q,m,a / q,k,b / r,k,sp.", {**LONG, "drop": ["by", "sp."]}),
        ("p,a / q,a;b; / r,-", {**BASKETS, "row_labels": True, "split": ";", "missing_values": "-"}),
        ("day,s,i,j / 1,p,a / 1,q,a,b / 2,r", {**BASKETS, "row_labels": "s", "drop": "day"}),
        ("p,a / q, a, b, b, / r", {**BASKETS, "row_labels": True}),
        ("site items / p a / q a b / r", {**BASKETS, "row_labels": True, "header": True, "separator": " "}),
    ],
)
def test_many_lists_give_one_sparse_table(read_text, text, options):
    matrix = read_text(text, **options)
    assert (list(matrix.observations), list(matrix.attributes)) == (["p", "q", "r"], ["a", "b"])
    assert (matrix.storage, matrix.codes().tolist()) == ("sparse", [[1, 0], [1, 1], [0, 0]])


@pytest.mark.parametrize(
    ("text", "options", "codes"),
    [
        ("s,g,n / p,a,1 / q,b,0", {**LONG, "blanks": "missing"}, [[1, -1], [-1, 0]]),
        ("s,g,n / p,a,1 / q,b,NA", LONG, [[1, 0], [0, -1]]),
        ("1 2 / 2", BASKETS, [[1, 1], [0, 1]]),
        ("\na\n\nb\n\n", {**BASKETS, "blanks": "absent"}, [[0, 0], [1, 0], [0, 0], [0, 1], [0, 0]]),
        ("a\n\nb\n", {**BASKETS, "blanks": "missing"}, [[1, 0], [0, 1]]),
        ("whole milk;tea / tea", BASKETS, [[1, 1], [0, 1]]),
        ('"a, b",c / c', BASKETS, [[1, 1], [0, 1]]),
    ],
)
def test_cells(read_text, text, options, codes):
    assert read_text(text, **options).codes().tolist() == codes


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("p,a / p,b / q,a", LONG, "header=False"),
        ("s,g / p,a / s,g / q,a", LONG, "Line 3 repeats line 1"),
        ("s,g / p,a / ,b", LONG, "Line 3 has no 's'"),
        ("s,g,n / p,a,1 / q,,1", LONG, "Line 3 has a value"),
        ("s,g,n / p,a,3", LONG, "Line 2.*threshold"),
        ("s,g,remark / p,a,checked", LONG, "'checked'.*metadata or leave it out of columns"),
        ("s,g / p,a", {**LONG, "threshold": 1}, "column of values"),
        ("s,g / p,", LONG, "empty"),
        ("s,g,n / p,a,1 / q,b,0", LONG, "not listed.*blanks"),
        ("s,g,n / p,a,1 / p,a,0", LONG, "Line 3.*Combine"),
        ("s,g,n / p,a,1 / p,a,1", {**LONG, "threshold": 2}, "Combine"),
        ("s,g,n,by / p,a,1,m", LONG, "Choose them with columns"),
        ("s,g,age / p,a,3 / p,b,4", {**LONG, "metadata": ["age"]}, "'age' is '3' on line 2"),
        ("a,b /  / b", BASKETS, "Line 2 is blank"),
        ("a b / b", BASKETS, "separator"),
        ("a,b;c / b", BASKETS, "separator"),
        ('"a,b" / "b,c"', BASKETS, "one cell"),
        ("first,second / a,b / a / b,a", BASKETS, "header=True"),
        ("p,a / q,a,b / r,b / s,a", BASKETS, "row_labels=True"),
        ("p,a / ,b", {**BASKETS, "row_labels": True}, "Line 2 has no label"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused(read_text, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_text(text, **options)


def test_long_metadata_has_a_row_for_each_observation(read_text):
    matrix = read_text("s,age,g / p,3,a / q,4.5,a / p,,b", metadata=["age"], **LONG)
    assert matrix.metadata.to_dict() == {"age": {"p": 3, "q": 4.5}}


def test_a_basket_with_nothing_but_metadata_is_empty(read_text):
    matrix = read_text(
        "class,i,j / dry,a,b / wet,NA,NA / dry,b", metadata=["class"], missing_values="NA", **BASKETS
    )
    assert (matrix.codes().tolist(), list(matrix.metadata["class"])) == (
        [[1, 1], [0, 0], [0, 1]],
        ["dry", "wet", "dry"],
    )


def test_a_code_for_missing_values_removes_no_label(read_text):
    assert read_text("s,g,n / 9,a,1 / 8,a,9", missing_values=[9], **LONG).codes().tolist() == [[1], [-1]]
    with pytest.warns(UserWarning, match=r"drop=\['M'\]"):
        assert read_text("s,g,n / M,a,1 / F,a,M", missing_values="M", **LONG).codes().tolist() == [[1], [-1]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("s,g,count,by / p,a,2,m / q,a,0,m", {**LONG, "columns": ["s", "g"]}, "Line 3.*'count' is '0'"),
        ("s,g,seen,by / p,a,yes,m / q,a,no,m", {**LONG, "columns": ["s", "g"]}, "'seen' is 'no'"),
        ("s,g / p,a / p,b / q,a;b", LONG, "split=';'"),
        ('a,"b / c,d" / a', BASKETS, "quotes=False"),
    ],
)
def test_what_may_be_misread_gets_a_warning(read_text, text, options, message):
    with pytest.warns(UserWarning, match=message):
        read_text(text, **options)


@pytest.mark.filterwarnings("error")
def test_remarks_and_authors_names_get_no_warning(read_text):
    text = 's,g,note / p,"Ursus L., 1758","wet, / cold" / p,"Canis L., 1758", / q,"Canis L., 1758",'
    assert read_text(text, columns=["s", "g"], **LONG).codes().tolist() == [[1, 1], [0, 1]]


def test_labels_that_nearly_agree_are_pointed_out(read_text):
    with pytest.warns(UserWarning, match="'Ursus', 'ursus.'"):
        assert read_text("s,g / p,Ursus / q,ursus.", **LONG).shape == (2, 2)


@pytest.mark.parametrize(
    ("text", "options", "lacking"), [("s,g / p,b", LONG, 0), ("b", BASKETS, 0), ("s,b / p,1", {}, -1)]
)
def test_a_list_of_presences_lacks_only_what_is_absent(read_text, text, options, lacking):
    trained = BinaryMatrix([[1, 0]], attributes=["a", "b"])
    assert trained.match_columns(read_text(text, **options)).codes().tolist() == [[lacking, 1]]


@pytest.mark.filterwarnings("error")
def test_names_say_which_column_is_the_observation(read_text):
    text = "Species,SiteID / a,p / a,q / b,q"
    assert list(read_text(text, **LONG).observations) == ["p", "q"]
    assert list(read_text(text, transpose=True, **LONG).observations) == ["p", "q"]
    assert list(read_text(text, transpose=False, **LONG).observations) == ["a", "b"]


def test_records_that_are_grouped_by_their_second_column_may_be_swapped(read_text):
    with pytest.warns(UserWarning, match="may be in 'wood'.*transpose=True"):
        read_text("bird,wood / a,p / b,p / a,q / b,q / c,q / a,r", **LONG)
