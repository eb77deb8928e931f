"""Searches for C, the kernel's width and ε that share work between their fits."""
