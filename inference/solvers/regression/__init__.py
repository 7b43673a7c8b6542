"""The one sampler of the terms' coefficients. What differs between models is the family of their evidence.

A block is what has a linear predictor of its own, such as a component. Kernels take blocks as lanes, so
their arrays are float32 of shape (n, padded block).
"""
