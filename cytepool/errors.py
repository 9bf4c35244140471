"""The errors that bad input raises. The command lines print these and exit 2."""


class InputError(ValueError):
    """The data or an option cannot be used as given."""


class FormulaError(InputError):
    """A formula or contrast cannot be read, or names something that is not there."""


class UndefinedValueError(FormulaError):
    """A variable of a formula is infinite or undefined for some samples, as the logarithm of zero is."""


class DesignError(InputError):
    """The model cannot be estimated from these samples."""


class LimitError(InputError):
    """The job is past one of the limits in `cytepool.limits`."""


class ContrastWarning(UserWarning):
    """The weights of a contrast do not sum to zero, which is sometimes meant and often a slip."""
