"""Tests, estimator risk and generalisation bounds."""
