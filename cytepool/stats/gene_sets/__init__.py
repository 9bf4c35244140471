"""Tests of sets of features: camera, zenith and fry."""
