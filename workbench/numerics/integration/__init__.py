"""Numerical integration, and the estimate of an integral with its error."""
