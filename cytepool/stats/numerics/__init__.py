"""What every step stands on: constants, checks, distributions and smoothers."""
