"""Number formatting, tables and plot primitives."""
