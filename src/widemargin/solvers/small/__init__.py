"""Problems of up to a few thousand rows, each on one thread with its kernel rows cached, in compiled code."""
