"""From a formula and a data frame to a design matrix. Nothing here imports PyMC."""
