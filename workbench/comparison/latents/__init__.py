"""Latents that belong to single rows: finding them, and integrating them out."""
