"""Models from a seeded grammar, and checks that the library agrees with PyMC on each."""
