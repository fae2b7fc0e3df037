"""PyMC models to densities, draws and predictions."""
