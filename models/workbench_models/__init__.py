"""A catalogue of plain PyMC models, by formula."""
