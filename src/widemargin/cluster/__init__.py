"""Training on a Dask cluster: the solvers' own loops, over rows that stay on the workers.

This layer lies between `machines` and `estimators`. It is imported only when a Dask collection comes in.
"""
