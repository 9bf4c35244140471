"""From fits to joint tests, intervals and calls."""
