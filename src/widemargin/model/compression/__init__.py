"""A model on far fewer vectors: a reduced set (Burges, 1996)."""
