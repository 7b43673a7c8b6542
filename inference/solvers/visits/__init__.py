"""The fast path of repeat visits around Aspect Bernoulli."""
