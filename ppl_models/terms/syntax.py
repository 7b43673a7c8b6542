"""What a formula may say. A text is checked against fixed lists here, without any data."""

import ast
import copy
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..errors import Message, Option, OptionError

MAX_LENGTH = 2000
MAX_TERMS = 100
MAX_COLUMNS = 500
MAX_DF = 50
MAX_POWER = 10
MAX_DIMENSIONS = 3
_MAX_DEPTH = 50
# Products are written out before equal ones are merged, so the parser's work needs its own bound.
_MAX_PRODUCTS = 5000

FUNCTIONS: dict[str, np.ufunc] = {
    name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "minimum", "maximum")
}
OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
# Transforms that give several columns, with their options. The first option needs no keyword.
BASES = {
    "poly": ("degree",),
    "cr": ("df", "knots", "lower_bound", "upper_bound"),
    "cc": ("df", "knots", "lower_bound", "upper_bound", "period"),
    "bs": ("df", "knots", "lower_bound", "upper_bound", "degree"),
}
# Parts of a date. A week runs from Monday, 1, to Sunday, 7.
CALENDAR: dict[str, Callable[[Any], Any]] = {
    "year": lambda dates: dates.year,
    "month": lambda dates: dates.month,
    "dayofyear": lambda dates: dates.day_of_year,
    "weekday": lambda dates: dates.day_of_week + 1,
    "hour": lambda dates: dates.hour,
}
_CATEGORY_ELSEWHERE = re.compile(r"(pd\.|as_?)?(factor|ordered|categorical|category|character|str)", re.I)
_CONSTANTS = {"np.pi": np.pi, "True": 1.0, "False": 0.0}
_UNREADABLE = (
    "This cannot be read as a formula. Join terms with +, close every bracket, put arithmetic inside I(...), "
    "and put a name with spaces in backticks."
)
_INNER = ("I", "center", "scale")
_WORD = re.compile(
    r"""(?P<literal>"[^"\\]*"|'[^'\\]*'|\d[\w.]*)|`(?P<quoted>[^`]+)`"""
    r"""|(?P<name>[^\W\d][\w.]*)(?P<syntax>\s*(?:\(|=(?!=)))?|(?P<space>\s+)"""
    r"""|(?P<stray>[^-+*/:^%()\[\]{},.<>=!|])"""
)

_GROUP = re.compile(r"\((?P<effect>[^|]*)\|+(?P<levels>[^|]*)\)")

Term = tuple[ast.expr, ...]


class Formula(NamedTuple):
    """Checked trees, in which a ``Name`` is a column or callee."""

    #: Products of factors, main effects first.
    terms: tuple[Term, ...]
    #: For each ``(1|...)``, the columns whose combinations are its levels.
    groups: tuple[tuple[ast.Name, ...], ...]
    #: The calls of ``gp``.
    fields: tuple[ast.Call, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        trees = (tree for part in (*self.terms, self.fields, *self.groups) for tree in part)
        return tuple(dict.fromkeys(name for tree in trees for name in columns_in(tree)))


class Refusal(Message, ValueError):
    """A fault in a formula or its data, in words that still lack the argument's name."""

    def of(self, argument: str, text: str) -> OptionError:
        shown = text if len(text) <= 80 else text[:77] + "..."
        return OptionError(Option(argument, str(shown)), ": ", self)


def parse(argument: str, text: Any) -> Formula:
    if not isinstance(text, str):
        raise OptionError(
            Option(argument),
            " must be a formula over the metadata's columns, such as 'log(x) + C(group)', "
            f"not a {type(text).__name__}.",
        )
    try:
        return _parsed(str(text))
    except Refusal as refusal:
        raise refusal.of(argument, text) from None


def columns_in(node: ast.AST) -> list[str]:
    """Return the columns that a checked tree reads."""
    if isinstance(node, ast.Name):
        return [node.id]
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return [name for child in children for name in columns_in(child)]


def callee(node: ast.expr) -> str:
    """Return the name of the function that a node calls, without ``np.``; empty if it is not a call."""
    if not isinstance(node, ast.Call):
        return ""
    name = ast.unparse(node.func)
    bare = name.removeprefix("np.")
    return bare if bare in FUNCTIONS else name


def as_written(node: ast.expr) -> str:
    """Spell a tree for advice that can be pasted into a formula."""
    tree = copy.deepcopy(node)
    for each in ast.walk(tree):
        if isinstance(each, ast.Name) and not each.id.isidentifier():
            each.id = f"`{each.id}`"
    return ast.unparse(tree)


def key_of(node: ast.expr) -> str:
    """Spell a checked tree for a saved fit. Python's own spellings of a tree change between its versions."""
    match node:
        case ast.Name(name):
            return f"`{name}`"
        case ast.Constant(value):
            return f"'{value}'" if isinstance(value, str) else repr(value)
        case ast.UnaryOp(op, operand):
            return f"{type(op).__name__}({key_of(operand)})"
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return f"{type(op).__name__}({key_of(left)}, {key_of(right)})"
        case ast.Call(_, arguments, keywords):
            options = [f"{each.arg}={key_of(each.value)}" for each in keywords]
            return f"{callee(node)}({', '.join([*map(key_of, arguments), *options])})"
    items = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
    return f"[{', '.join(map(key_of, items))}]"


def options_of(call: ast.Call) -> dict[str, Any]:
    """Return the checked options of a call to one of ``BASES``."""
    name = callee(call)
    given = [(BASES[name][0], each) for each in call.args[1:]]
    given += [(str(each.arg), each.value) for each in call.keywords]
    options: dict[str, Any] = {}
    for key, node in given:
        if key not in BASES[name] or key in options:
            raise Refusal(f"{name} takes one column and the options {', '.join(BASES[name])}, once each.")
        if key == "knots":
            if not isinstance(node, ast.List | ast.Tuple) or not 0 < len(node.elts) <= MAX_DF:
                raise Refusal(f"knots must be a list of 1 to {MAX_DF} numbers.")
            options[key] = sorted({_number(each) for each in node.elts})
        elif key == "degree":
            options[key] = _whole(key, _number(node), 1, MAX_POWER)
        else:
            options[key] = _number(node)
    if name == "poly" and not options:
        raise Refusal("poly needs a degree, as in poly(x, 2).")
    if name != "poly" and ("df" in options) == ("knots" in options):
        raise Refusal(f"{name} needs either df or knots, as in {name}(x, df=5).")
    if "period" in options and (options["period"] <= 0 or "upper_bound" in options):
        raise Refusal("A period is a positive number, and takes the place of upper_bound.")
    if "df" in options:
        options["df"] = _whole("df", options["df"], options.get("degree", 3) if name == "bs" else 2, MAX_DF)
    return options


# Every copy of a model checks its formula again, and a fit makes hundreds.
@lru_cache(maxsize=64)
def _parsed(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise Refusal(f"A formula may have at most {MAX_LENGTH:,} characters. Shorten it.")
    if not text.strip():
        raise Refusal("The formula is empty. Name a metadata column, or leave the argument out.")
    masked, columns = _masked(text)
    plain, groups, fields = [], dict[frozenset[Any], Any](), {}
    for part in _summands(masked):
        if found := _GROUP.fullmatch(part):
            groups |= {frozenset(each): each for each in _groups(found["effect"], found["levels"], columns)}
        elif part.startswith("gp(") and callee(call := _tree(part)) == "gp":
            fields[key_of(call)] = _field(call, columns)
        else:
            plain.append(part)
    if any("|" in re.sub(r"'[^']*'|\"[^\"]*\"", "", part) for part in plain):
        raise Refusal("A group is a term of its own, in brackets, as in elev + (1|site).")
    is_bare = bool(groups or fields) and plain in ([], ["1"])
    return Formula(
        () if is_bare else _terms(" + ".join(plain), columns),
        tuple(tuple(map(ast.Name, names)) for names in groups.values()),
        tuple(fields.values()),
    )


def _summands(masked: str) -> list[str]:
    parts, depth = [""], 0
    for token in re.findall(r"'[^']*'|\"[^\"]*\"|.", masked):
        depth += (token in "([{") - (token in ")]}")
        if token == "+" and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _tree(masked: str) -> ast.expr:
    try:
        return ast.parse(masked, mode="eval").body
    except (SyntaxError, ValueError, RuntimeError):
        raise Refusal(_UNREADABLE) from None


def _groups(effect: str, levels: str, columns: dict[str, str]) -> list[tuple[str, ...]]:
    """As in lme4, a/b stands for a and a:b."""
    if effect.strip() != "1":
        raise Refusal("A group shifts the level only, as in (1|site). For a slope in each, write x:C(site).")
    nested = [[name.strip() for name in each.split(":")] for each in levels.split("/")]
    if any(name not in columns for names in nested for name in names):
        raise Refusal("A group names columns, as in (1|site), (1|region/site) or (1|site:year).")
    return [
        tuple(dict.fromkeys(columns[name] for names in nested[:depth] for name in names))
        for depth in range(1, 1 + len(nested))
    ]


def _field(call: ast.expr, columns: dict[str, str]) -> ast.Call:
    assert isinstance(call, ast.Call)
    _unmask(call, columns)
    if not 0 < len(call.args) <= MAX_DIMENSIONS or not all(map(columns_in, call.args)):
        raise Refusal(f"gp takes 1 to {MAX_DIMENSIONS} columns, as in gp(year) or gp(x, y).")
    for each in call.args:
        _check_value(each)
    if [each.arg for each in call.keywords] not in ([], ["degrees"]):
        raise Refusal("gp learns its range and needs no knots. Its one option is degrees=True.")
    if in_degrees(call) and len(call.args) != 2:
        raise Refusal("With degrees=True, gp takes a longitude and then a latitude.")
    return call


def in_degrees(call: ast.Call) -> bool:
    """Whether a call of ``gp`` has longitudes and latitudes."""
    return any(_number(each.value) for each in call.keywords)


def _terms(masked: str, columns: dict[str, str]) -> tuple[Term, ...]:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    try:
        _products(parser.get_ast(masked))
        found: Any = parser.get_terms(masked)
        terms = [[factor.expr for factor in term.factors] for term in found.root]
        trees = {each: ast.parse(each, mode="eval").body for term in terms for each in term}
    except Refusal:
        raise
    # On some malformed texts the parser fails with a built-in error instead of one of its own.
    except (FormulaicError, SyntaxError, ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        raise Refusal(_UNREADABLE) from None
    if ["1"] not in terms:
        raise Refusal("The intercept cannot be removed. Leave out the 0 or -1.")
    terms.remove(["1"])
    if not 0 < len(terms) <= MAX_TERMS:
        raise Refusal(f"A formula needs 1 to {MAX_TERMS} terms besides the intercept, not {len(terms):,}.")
    for tree in dict.fromkeys(trees[each] for term in terms for each in term):
        _unmask(tree, columns)
        _check_factor(tree)
    return tuple(tuple(trees[each] for each in term) for term in sorted(terms, key=len))


def _masked(text: str) -> tuple[str, dict[str, str]]:
    """Swap column names for plain ones: Python rejects ``class``, and respells the micro sign."""
    aliases: dict[str, str] = {}

    def mask(word: re.Match[str]) -> str:
        if word["stray"] == "~":
            raise Refusal("Give only the right-hand side of the formula, without the ~.")
        if word["stray"] or "__" in (word["name"] or ""):
            raise Refusal(f"{word[0]!r} is not allowed. If it is in a column's name, put that in backticks.")
        if word["space"]:
            return " "
        if word["literal"]:
            return word[0]
        if word["syntax"]:
            # R's as.factor starts with a keyword of Python, and must parse to get its advice.
            return re.sub(r"^as\.", "as_", word["name"]) + word["syntax"].strip()
        if word["name"] in _CONSTANTS:
            return repr(_CONSTANTS[word["name"]])
        return f" {aliases.setdefault(word['quoted'] or word['name'], f'__{len(aliases)}')} "

    return _WORD.sub(mask, text), {alias: name for name, alias in aliases.items()}


def _unmask(node: ast.AST, columns: dict[str, str], depth: int = 0) -> None:
    if depth > _MAX_DEPTH:
        raise Refusal("A term is nested too deeply. Compute it as a column of the metadata.")
    if isinstance(node, ast.Name):
        node.id = columns.get(node.id, node.id)
    for child in ast.iter_child_nodes(node):
        _unmask(child, columns, depth + 1)


def _products(node: Any) -> int:
    """Bound the number of terms that a node of formulaic's tree expands to, without expanding it."""
    if not hasattr(node, "operator"):
        return 1
    rules: dict[str, Callable[..., int]] = {
        **dict.fromkeys("+-/", lambda *sizes: sum(sizes)),
        ":": lambda left, right: left * right,
        "*": lambda left, right: left + right + left * right,
        **dict.fromkeys(
            ("**", "^"), lambda left, right: left ** _whole("A power", int(node.args[1].token), 1, MAX_POWER)
        ),
    }
    symbol = node.operator.symbol
    if symbol not in rules:
        raise Refusal(
            f"The operator {symbol!r} is not allowed. Name each column, and join them with + * : /."
        )
    sizes = [_products(each) for each in node.args]
    if symbol in ("**", "^") and sizes[0] == 1:
        raise Refusal("A power of a single term is the term itself. For a square, write I(x**2).")
    if (size := rules[symbol](*sizes)) > _MAX_PRODUCTS:
        raise Refusal("The formula has too many terms. Use fewer interactions.")
    return size


def _check_factor(node: ast.expr) -> None:
    if isinstance(node, ast.Call) and callee(node) in BASES and node.args:
        options_of(node)
        _check_value(node.args[0])
    elif isinstance(node, ast.Call) and callee(node) == "C":
        _check_arguments(node, 1)
    else:
        _check_value(node)
    if not columns_in(node):
        raise Refusal(f"{ast.unparse(node)} uses no column of the metadata. Leave it out.")


def _check_arguments(call: ast.Call, count: int) -> None:
    if len(call.args) != count or call.keywords:
        raise Refusal(f"{callee(call)} takes {'one argument' if count == 1 else 'two'}, and no options.")
    for each in call.args:
        _check_value(each)


def _check_value(node: ast.expr) -> None:
    """Accept only what gives one number for each row."""
    match node:
        case ast.Name():
            pass
        case ast.Compare(ast.Name(), [op], [ast.Constant(str())]) if type(op) in OPERATORS:
            pass
        case ast.Constant():
            _number(node)
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            _check_value(operand)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
            _check_value(left)
            _check_value(right)
            if isinstance(op, ast.Pow) and not columns_in(right) and abs(_number(right)) > MAX_POWER:
                raise Refusal(f"A power must lie between -{MAX_POWER} and {MAX_POWER}.")
        case ast.BinOp(op=ast.BitXor()):
            raise Refusal("Write a power with **, as in I(x**2).")
        case ast.Call() if (name := callee(node)) in FUNCTIONS or name in _INNER:
            _check_arguments(node, FUNCTIONS[name].nin if name in FUNCTIONS else 1)
        case ast.Call(_, arguments, keywords) if callee(node) in CALENDAR:
            if keywords or [type(each) for each in arguments] != [ast.Name]:
                raise Refusal(f"{callee(node)} takes one column of dates, as in {callee(node)}(date).")
        case ast.Call(_, [first, *_]) if _CATEGORY_ELSEWHERE.fullmatch(callee(node)):
            raise Refusal(f"For categories write C({as_written(first)}).")
        case ast.Call() if callee(node) == "gp":
            raise Refusal("gp is a term of its own, as in elev + gp(x, y). It takes part in no interaction.")
        case ast.Call() if callee(node) in (*BASES, "C"):
            raise Refusal(f"{callee(node)} needs a column, and cannot stand inside another transform.")
        case _:
            raise Refusal(
                f"{ast.unparse(node)} is not allowed. A formula may use columns, numbers, arithmetic, "
                f"comparisons and {', '.join([*FUNCTIONS, *_INNER, *CALENDAR, 'C', *BASES, 'gp'])}. "
                "Compute anything else as a column of the metadata."
            )


def _number(node: ast.expr) -> float:
    match node:
        case ast.UnaryOp(ast.USub(), operand):
            return -_number(operand)
        case ast.Constant(int() | float() as value) if abs(value) < 1e300:
            return float(value)
    raise Refusal(f"{ast.unparse(node)} must be a plain, finite number.")


def _whole(name: str, value: float, low: int, high: int) -> int:
    if not low <= value <= high or value != int(value):
        raise Refusal(f"{name} must be a whole number from {low} to {high}.")
    return int(value)
