"""The one dual problem: its KKT conditions, its feasible points, and witnesses that it has no end."""
