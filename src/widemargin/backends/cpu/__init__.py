"""Rows in this process, worked on by its threads."""
