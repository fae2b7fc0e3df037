"""The works that speed.py times. Each is a function of a size, which yields lines of the table."""
