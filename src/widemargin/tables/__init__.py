"""Tables as people keep them: reading them, turning their columns into features, and writing predictions."""
