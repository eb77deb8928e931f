"""Compiling, vector instructions and threads. Knows nothing about SVMs."""
