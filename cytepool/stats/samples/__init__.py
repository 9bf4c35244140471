"""How samples differ from each other, before any model."""
