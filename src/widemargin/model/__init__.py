"""The fitted model as plain data: its predictions, its certificate and its audit."""
