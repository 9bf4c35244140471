"""Calls into whichever R the user has, through rpy2 in a child process. R starts on first use."""

from rparity.bridge.errors import BridgeError, MissingPackage, MissingR, RCrashed, RError
from rparity.bridge.session import PACKAGES, PINNED, Answer, call, installed, require, require_pinned
from rparity.bridge.values import Matrix

__all__ = [
    "PACKAGES",
    "PINNED",
    "Answer",
    "BridgeError",
    "Matrix",
    "MissingPackage",
    "MissingR",
    "RCrashed",
    "RError",
    "call",
    "installed",
    "require",
    "require_pinned",
]
