import inspect
import pydoc
from typing import get_args

import pytest

import cytepool
from cytepool import options
from cytepool.options import declared, resolve
from cytepool.stats.counts.normalization import NORMALIZATION_METHODS
from cytepool.stats.mixed_models import DF_METHODS
from cytepool.stats.numerics.multiple_testing import ADJUST_METHODS
from tests.analyses.studies import COEF, MIXED, counts, samples

PUBLIC = [getattr(cytepool, name) for name in cytepool.__all__]
FUNCTIONS = [each for each in PUBLIC if hasattr(each, "option_group")]
FUNCTIONS.append(cytepool.DifferentialExpression.top_table)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_help_and_editors_show_every_option(function):
    shown, parameters = " ".join(pydoc.render_doc(function).split()), inspect.signature(function).parameters
    for name, option in declared(function).items():
        assert parameters[name].default == option.default
        assert f"{name}: {option.help}" in shown
    assert get_args(function.__annotations__["options"]) == (function.option_group,)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_default_passes_its_check_and_every_bad_value_is_refused_by_name(function):
    for name, option in declared(function).items():
        for like_r in (False, True):
            assert option.checked(option.default_for(like_r)) == option.default_for(like_r)
        bad = ["no such word"] if option.choices or bool in option.kinds else []
        bad += [option.within[0] - 1, float("nan")] if option.within else []
        for value in bad:
            with pytest.raises((TypeError, cytepool.InputError), match=name):
                resolve(function, {name: value})


def test_a_misspelt_option_is_refused_with_the_near_match():
    with pytest.raises(TypeError, match=r"dream_voom\(\) .* 'weigths'. Did you mean 'weights'"):
        cytepool.dream_voom(counts(), MIXED, samples=samples(), weigths="rin")


def test_the_choices_are_those_of_the_array_level():
    known = declared(cytepool.dream_voom) | declared(options.TableOptions)
    assert set(known["ddf"].choices) == set(DF_METHODS)
    assert set(known["normalization"].choices) == set(NORMALIZATION_METHODS)
    assert set(known["adjust"].choices) == set(ADJUST_METHODS)


def test_a_result_records_the_call_that_gives_it_again():
    first = cytepool.dream_voom(
        data=counts(), formula=MIXED, samples=samples(), normalization="rle", span=0.4
    )
    assert first.options["normalization"] == "RLE"
    again = getattr(cytepool, first.analysis)(counts(), first.formula, samples=samples(), **first.options)
    assert again.top_table(COEF).equals(first.top_table(COEF))


def test_an_option_given_by_position_is_told_to_use_its_name():
    with pytest.raises(TypeError, match=r"dream_voom\(\) .* by name, as in samples=samples"):
        cytepool.dream_voom("counts", "~ group", "samples")
