"""The wiring: studies, comparisons, ensembles and policies."""
