"""From fits to joint tests, adjusted p-values and calls."""
