"""What can go wrong on R's side of the bridge."""


class BridgeError(RuntimeError):
    """R could not do what was asked."""


class MissingR(BridgeError):
    """R or rpy2 is not installed, or does not start."""


class MissingPackage(BridgeError):
    """An R package is not installed. `package` names it."""

    def __init__(self, package: str) -> None:
        super().__init__(f"the R package {package} is not installed, or R_LIBS does not lead to it")
        self.package = package


class RError(BridgeError):
    """R stopped with an error. The message is R's."""


class RCrashed(BridgeError):
    """R's process ended in the middle of a call. `cause` says why. The next call starts another."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause
