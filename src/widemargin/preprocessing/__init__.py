"""A table in memory, and the fitted preprocessing that turns its columns into features."""
