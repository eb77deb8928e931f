"""From data to a certified model. `pipeline.train` is the way in."""
