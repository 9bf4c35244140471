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
    """R's process ended in the middle of a call. The next call starts a new one."""

    def __init__(self, function: str, ending: str, last_words: str) -> None:
        said = f" after saying: {last_words}" if last_words else ""
        memory = " (as when memory runs out)" if "SIGKILL" in ending else ""
        super().__init__(f"R crashed in {function}. It ended with {ending}{memory}{said}")
        self.cause = last_words or ending
