"""A PyMC model's predictions as NumPy programs alone, and the saved fits that need no more."""
