"""Deciding a batch that is too large for memory, a block of rows at a time."""
