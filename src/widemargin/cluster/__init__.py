"""Training on a Dask cluster: the solvers' own loops, over rows that stay on the workers.

This layer lies between `machines` and `estimators`. Nothing in it is imported until a Dask collection comes in.
"""
