"""Solvers of the dual problem. `solver.Solver` is the way in. Knows no labels, classes or scikit-learn."""
