"""Building blocks of compiled kernels: vectors of lanes, and random draws on them."""
