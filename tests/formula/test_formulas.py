import pytest

from cytepool.errors import FormulaError, LimitError
from cytepool.formula import parse_formula


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("~a*b+(1+x|g)-1", "~ a * b - 1 + (1 + x | g)"),
        ("~(1|g)-1+a", "~ 1 - 1 + a + (1 | g)"),
        ("~ (1|g)", "~ (1 | g)"),
        ("~ `a` +\n`b c` + `if`", "~ a + `b c` + `if`"),
        ("~ I(x**2/1e5+.50)", "~ I(x^2/1e+05 + 0.5)"),
        ("""~ relevel(g,ref='a");b')""", r"""~ relevel(g, ref = "a\");b")"""),
        (r"~ `a\`+b`", r"~ `a\`+b`"),
    ],
)
def test_text_is_rebuilt_from_the_tree(text, canonical):
    assert str(parse_formula(text)) == canonical
    assert parse_formula(canonical) == parse_formula(text)


def test_variables():
    formula = parse_formula("~ ns(age, df = 2):sex + rin - rin + (time|site/donor)")
    assert formula.variables == ("age", "sex", "time", "donor", "site")
    assert formula.grouping_variables == ("donor", "site")


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("~ PC1 * Dx", "Age", "~ PC1 * Dx"),
        ("~ Age + StageAge + log(Age) * Dx", "Age", "~ StageAge + Dx"),
        ("~ age + log(age)", "log(age)", "~ age"),
        ("~ 0 + a + (age|id) + (0 + age|site)", "age", "~ 0 + a + (1 | id)"),
        ("~ a + (1|site/id)", ["a", "id"], "~ (1 | site)"),
        ("~ a + (x||id)", "(1 | id)", "~ a + (0 + x | id)"),
        ("~ a * b * c", "a:b", "~ a + b + c + a:c + b:c"),
        ("~ `cell type` + (1|id)", ["cell type", "id"], "~ 1"),
    ],
)
def test_without(text, names, expected):
    assert str(parse_formula(text).without(names)) == expected


def test_without_keeps_the_names_of_interactions():
    simpler = parse_formula("~ c:b + a * b").without("c")
    assert simpler.term_names == parse_formula(str(simpler)).term_names == ("a", "b", "b:a")
    assert simpler.variables == ("a", "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ a", "name no response"),
        ("~ a +", "found the end"),
        ("~ cell type", "backticks"),
        ("~ (1|g", r"'\)'"),
        ("~ a + 1|g", "own brackets"),
        ("~ a * (1|g)", "own brackets"),
        ("~ (1|a + b)", "two separate columns"),
        ("~ (0|g)", "neither an intercept nor a slope"),
        ("~ .", "Name each column"),
        ("~ 'a'", "is text"),
        ("~ a + 2", "not a model term"),
        ("~ 1 * a", "a variable on each side"),
        ("~ a^0.5", r"I\(x\^2\)"),
        ("~ Scale(a)", "Did you mean 'scale'"),
        ("~ a - print('b')", "cannot call 'print'"),
        ("~ I(a<-1)", "Cannot read"),
        ("~ ns(a, fd = 3)", "takes x, df"),
        ("~ ns(a, df = 3, df = 4)", "twice"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(FormulaError, match=message):
        parse_formula(text)


def variables(prefix, count, operator):
    return operator.join(f"{prefix}{index}" for index in range(count))


PAST_A_LIMIT = {
    "length": "a + " * 3000 + "a",
    "brackets": "(" * 2000 + "a" + ")" * 2000,
    "signs": "-" * 5000 + "a",
    "powers": "a" + "^2" * 2000,
    "operators": "I" + "(" * 20 + "a" + "):a*a+a<a&a|a" * 19 + ")",
    "crossing": variables("v", 60, "*"),
    "power": f"({variables('v', 60, '+')})^1e9",
    "products": f"({variables('v', 1500, '+')})^2",
    "deep nesting": variables("v", 1500, "/"),
    "random terms": f"({variables('v', 200, '+')}||g)",
    "nesting": f"(1|{variables('v', 1000, '/')})",
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_limits(kind):
    with pytest.raises(LimitError):
        parse_formula("~" + PAST_A_LIMIT[kind])


def test_large_formulas_within_the_limits():
    assert len(parse_formula("~" + variables("v", 1500, "+")).term_names) == 1500
    assert len(parse_formula(f"~ ({variables('v', 10, '+')})^1e9").term_names) == 1023
