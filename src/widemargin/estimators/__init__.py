"""The conventions of scikit-learn: validation, signs and attribute shapes."""
