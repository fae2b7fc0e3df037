"""Arrays and densities in, scores out."""
