"""Which terms the variance belongs to."""
