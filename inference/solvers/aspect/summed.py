"""The sampler for tables that fit in memory."""

from .gibbs import CollapsedChain


class SummedChain(CollapsedChain):
    pass
