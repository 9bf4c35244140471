"""The deliberate differences that can explain a row of a call's result, each with its evidence."""

from collections.abc import Callable, Sequence
from functools import partial

from cytepool import compat
from rparity.analyses.calls.dream_rules import DREAM_RULES
from rparity.analyses.calls.linear_rules import LINEAR_RULES
from rparity.analyses.calls.model_rules import model_findings, models_of
from rparity.analyses.calls.replayed import Replayed
from rparity.analyses.calls.tables import Difference
from rparity.engine import Finding


def explainer(replayed: Replayed) -> Callable[[Difference], Sequence[Finding]]:
    """What gives the findings for each difference in a call's result."""
    if models_of(replayed):
        return partial(model_findings, replayed)
    is_mixed = isinstance(replayed.given.get("fit"), compat.MArrayLM2)
    rules = LINEAR_RULES | DREAM_RULES if is_mixed else DREAM_RULES | LINEAR_RULES
    return partial(rules[replayed.call.name], replayed) if replayed.call.name in rules else lambda _: []
