"""Compiling, vector instructions, threads and atomic writes. Knows nothing about SVMs."""
