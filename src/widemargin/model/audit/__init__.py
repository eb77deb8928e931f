"""The optimality conditions, recomputed from the data and the public attributes alone."""
