"""Models of 0-1 data as Pyro programs, and the tables they describe."""

from .collection import paused_collection

with paused_collection():
    from . import datasets
    from .aspect_bernoulli import AspectBernoulli
    from .bernoulli_mixture import BernoulliMixture
    from .data import BinaryMatrix, read_table
    from .logistic_pca import LogisticPCA
    from .mcmm import MCMM
    from .model import Model
    from .parameter import Parameter, Prior
    from .repeat_visits import RepeatVisits

__all__ = [
    "MCMM",
    "AspectBernoulli",
    "BernoulliMixture",
    "BinaryMatrix",
    "LogisticPCA",
    "Model",
    "Parameter",
    "Prior",
    "RepeatVisits",
    "datasets",
    "read_table",
]
