"""Findings, errors, the predictive distribution, and the protocols that the layers meet through."""
