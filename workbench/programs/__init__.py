"""Models as lists of NumPy steps, which run and can be stored without PyTensor."""
