"""`rparity port`: from a user's R script to a Python script, and a test that proves it."""

from rparity.user.port.porting import port_script
from rparity.user.port.proof import require_r_tables

__all__ = ["port_script", "require_r_tables"]
