"""The one dual problem and its solvers. Knows no labels, classes or scikit-learn."""
