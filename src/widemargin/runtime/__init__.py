"""Compiling, vector instructions, threads, interrupts and atomic writes. Knows nothing about SVMs."""
