"""Reductions from each machine to the dual problem, the fitted model and its audit."""
