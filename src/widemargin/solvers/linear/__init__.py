"""Solvers for the linear kernel, which keep w = Xᵀβ and never form K."""
