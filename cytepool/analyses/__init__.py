"""Labelled data in, tables out: match samples by name, drop what cannot be used, call `stats`, label."""
