"""Every public function and method gives its arguments, what it returns, and an example."""

import inspect
import pkgutil
import re
from functools import partial

import pytest

import cytepool
from cytepool.cube.simulation import simulate_cells
from cytepool.simulate import simulate_measurements
from tests.docs.pages import PAGES, read


def public_functions():
    """The functions and methods that the reference shows, each under the first name that it has there."""
    found = {}
    for path in re.findall(r"^::: (\S+)", "\n".join(map(read, PAGES)), re.MULTILINE):
        for name, function in functions_in(pkgutil.resolve_name(path), path):
            found.setdefault(function, name)
    return {name: function for function, name in found.items()}


def functions_in(owner, path):
    if inspect.ismodule(owner):
        own = [name for name in dir(owner) if inspect.getmodule(getattr(owner, name)) is owner]
        names = getattr(owner, "__all__", own)
    else:
        names = dir(owner) if inspect.isclass(owner) else []
    for name in names:
        if not name.startswith("_") and hasattr(owner, name):
            yield from functions_in(getattr(owner, name), f"{path}.{name}")
    function = getattr(owner, "__func__", owner)
    if inspect.isfunction(inspect.unwrap(function)) and function.__module__.startswith(
        ("cytepool", "rparity")
    ):
        yield path, function


def returns(function):
    found = re.search(r"\n(?:Returns|Yields):\n((?: +\S.*\n?)+)", inspect.getdoc(function) or "")
    return found[1] if found else ""


def gaps(function):
    """What a function's docstring leaves out."""
    text, signature = inspect.getdoc(function) or "", inspect.signature(function)
    sections = "".join(re.findall(r"^(?:Keyword )?Args:\n((?: .*\n?)+)", text, re.MULTILINE))
    entries = re.findall(r"^    (\S[*\w, ]*):\s+\S", sections, re.MULTILINE)
    described = {name.strip("* ") for entry in entries for name in entry.split(",")}
    missing = [name for name in signature.parameters if name not in {*described, "self", "cls"}]
    if signature.return_annotation not in (None, "None") and not returns(function):
        missing.append("Returns")
    return missing + ["an example"] * (">>> " not in text)


def test_every_public_function_is_described_in_full():
    functions = public_functions()
    assert {"cytepool.dream_voom", "cytepool.Cube.load", "cytepool.compat.limma.lmFit"} <= set(functions)
    assert {name: missing for name, function in functions.items() if (missing := gaps(function))} == {}


def test_a_table_is_described_by_its_columns():
    """Columns are named, or said to be the samples, the terms or the like."""
    described = r"`[^`]+`|(genes|terms) by |column for each|columns|square"
    vague = [
        name
        for name, function in public_functions().items()
        if "DataFrame" in str(inspect.signature(function).return_annotation)
        and not re.search(described, " ".join(returns(function).split()), re.IGNORECASE)
    ]
    assert vague == []


def test_every_column_of_the_main_tables_is_named():
    cells = simulate_cells(n_features=60)
    cube = cytepool.pseudobulk(cells, sample="sample", cell_type="cell_type")
    genes = cytepool.dreamlet(cube, "~ group + (1|donor)")
    model = cytepool.lmer("log(il6) ~ time + (1|donor)", simulate_measurements())
    sets = {"first": cells.var_names[:20]}
    studies = {"a": genes.top_table(), "b": genes.top_table()}
    calls = [
        partial(genes.top_table, confint=True),
        partial(genes.summary_table),
        partial(genes.marginal_means, "gene1", "group"),
        *(partial(test, genes, sets) for test in [cytepool.zenith, cytepool.camera, cytepool.fry]),
        partial(cytepool.meta_analysis, studies, check_tests=False),
        partial(model.anova),
        partial(model.ranova),
        partial(model.pairs, "time"),
    ]
    named_by_the_data = {"group", "time"}
    for call in calls:
        named = set(re.findall(r"`([^`]+)`", returns(call.func)))
        assert set(call().columns) - named - named_by_the_data == set(), call.func.__name__


@pytest.mark.parametrize(
    ("cut", "gap"),
    [("    level: How sure.\n", "level"), ("Returns:\n    The limit.\n", "Returns"), (">>> ", "an example")],
)
def test_each_kind_of_gap_is_noticed(cut, gap):
    def limit(estimate, level): ...

    whole = "A limit.\n\nArgs:\n    estimate: It.\n    level: How sure.\n\nReturns:\n    The limit.\n\n>>> 1"
    limit.__doc__ = whole
    assert gaps(limit) == []
    limit.__doc__ = whole.replace(cut, "")
    assert gaps(limit) == [gap]
