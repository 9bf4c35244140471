"""Calls into whichever R the user has, through rpy2. R starts on first use."""

from rparity.bridge.errors import BridgeError, MissingPackage, MissingR, RError
from rparity.bridge.session import PACKAGES, PINNED, Answer, call, installed, require
from rparity.bridge.values import Matrix

__all__ = [
    "PACKAGES",
    "PINNED",
    "Answer",
    "BridgeError",
    "Matrix",
    "MissingPackage",
    "MissingR",
    "RError",
    "call",
    "installed",
    "require",
]
