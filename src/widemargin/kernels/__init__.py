"""Kernel values in tiles. Dense, sparse, precomputed and callable input is settled here."""
