"""An exact method for a large C, on which SMO crawls. Most of its work is in matrix products."""
