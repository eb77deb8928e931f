"""Rows that stay on the workers of a Dask cluster. Imported only when a Dask collection comes in.

The process that calls `fit` is the *driver*.
`shard`, `backlog` and the `worker_` modules run on the workers.
"""
