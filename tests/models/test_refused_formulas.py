import pytest

from ppl_models import AspectBernoulli


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (3, "must be a formula"),
        (" ", "empty"),
        ("y ~ x", "right-hand side"),
        ("1", "1 to 100 terms"),
        ("x - 1", "intercept"),
        ("x +", "cannot be read"),
        ("body mass", "backticks"),
        ("x | z", "term of its own"),
        (".", "not allowed"),
        ("x**2", r"write I\(x\*\*2\)"),
        ("I(x^2)", r"with \*\*"),
        ("print(x)", "not allowed"),
        ("np.load(x)", "not allowed"),
        ("x.sum()", "not allowed"),
        ("I(x.__class__)", "not allowed"),
        ("I(x[0])", "not allowed"),
        ("I([x for x in x])", "cannot be read"),
        ("log(x, out=x)", "no options"),
        ("log(cr(x, df=3))", "inside another"),
        ("factor(x)", r"write C\(x\)"),
        ("y + as.factor(`a b`)", r"write C\(`a b`\)"),
        ("pd.Categorical(x, ordered=True)", r"write C\(x\)"),
        ("month(x + 1)", "one column of dates"),
        ("cc(x, df=3, period=0)", "positive"),
        ("cc(x, df=3, period=12, upper_bound=12)", "place of upper_bound"),
        ("cr(x)", "either df or knots"),
        ("cr(x, df=len(x))", "plain, finite number"),
        ("cr(x, df=3, _state=1)", "options df"),
        ("cr(x, df=1000000000)", "from 2 to 50"),
        ("poly(x, 99)", "from 1 to 10"),
        ("I(x**9**9**9)", "plain, finite number"),
        ("I(x**99)", "between -10 and 10"),
        ("(a + b)**999999999", "from 1 to 10"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "too many terms"),
        ("I(" + "-" * 100 + "x)", "too deeply"),
        ("x" * 2001, "2,000 characters"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_text_outside_the_lists_is_refused(text, message):
    with pytest.raises(ValueError, match=f"^effort.*{message}"):
        AspectBernoulli(2, "absence", effort=text)
