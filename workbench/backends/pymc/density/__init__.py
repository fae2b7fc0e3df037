"""A model's row-weighted density, and the outcome that its rows hold."""
