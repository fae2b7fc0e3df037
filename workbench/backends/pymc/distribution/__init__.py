"""Read the outcome's distribution from PyMC's, and check that it is what it seems."""
