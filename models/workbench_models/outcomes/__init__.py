"""The types of outcome: which values each accepts, and what it learns from the training rows."""
