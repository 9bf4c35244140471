"""The tutorial whose data come in a package that must be compiled. `make airway` runs this file."""

from tests.docs.test_examples import AIRWAY, assert_examples_give_what_is_shown


def test_the_tutorial_runs_and_gives_what_it_shows():
    assert_examples_give_what_is_shown(AIRWAY)
