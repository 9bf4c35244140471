"""What users run: checks of their own studies and tables."""
