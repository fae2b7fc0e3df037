"""Which rows and columns of the training frame a hand-written model holds, and in what form."""
