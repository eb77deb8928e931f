"""Implementations of `solvers.backend.Backend`, one to a folder."""
