"""The fast path of the Multiple Cause Mixture Model."""
