"""Curves, calibration and scores."""
