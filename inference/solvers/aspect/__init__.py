"""The fast path of Aspect Bernoulli."""
