"""The occupancy model: repeat visits to sites, with another model as the community."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor

from .arguments import settle, whole_number
from .bound import Bases
from .data import BinaryMatrix
from .data.visits import Site, by_site, site_columns
from .detection import effort_terms, log_states, split_effort, trait_terms
from .errors import Option, OptionError
from .known import Known
from .model import Model
from .parameter import Parameter, Params
from .priors import Betas
from .simulation import Simulation
from .statement import Likelihood
from .survey import Survey, has_effort
from .terms import Term, Use, checked_formula, local_terms, variables_of


@dataclass(frozen=True)
class RepeatVisits(Model):
    """Rows are visits to sites, and a visit may miss a species that is there.

    ::

        present    y[i, t] ~ Bernoulli(P[i, t]), the community's probability     (site, attribute)
        plentiful  u[i, j, t] ~ Bernoulli(P[i, t]); with the chance abundance_persistence it is the site's own
        detection  d[t]    ~ Beta(alpha, beta), both learned                     (attribute,)
        visit j of site i records a 1 with probability y[i, t] times the sigmoid of
            logit d[t] + effort[j] @ (b + slopes[t]) + ease[i] + abundance_effect * (u[i, j, t] - 1/2)

    The program sums y and u out. Its plate "observation" holds the sites, and so do a fit's memberships. It
    assumes that a site does not change between its visits, and that nothing absent is ever recorded.

    Parameters
    ----------
    model
        The community, such as ``AspectBernoulli(10)``, which also has `EM` and `Gibbs`; or an `MCMM`, a
        `LogisticPCA` or a model of your own whose cells are independent given its parameters. Its
        covariates and labels describe sites, so a site's visits must agree on them.
    site
        The metadata column that names each visit's site, or several such as ``["point", "year"]``.
    effort
        A formula over the metadata, such as "date + log(duration_min) + (1|observer)". Its terms are
        standardised. b is "detection_effect" (term,) ~ Normal(0, 1), and each species has "detection_slopes"
        (attribute, term) of its own about it. Traits that it names, or else those of ``model``, explain the
        species' detection and slopes.
    site_detection
        False leaves out the sites' ease and the effect of abundance.
    """

    n_components: int = field(init=False, repr=False)
    model: Model
    site: Site = "site"
    _: KW_ONLY
    effort: str | None = None
    site_detection: bool = True

    def __post_init__(self) -> None:
        model = self.model
        if not isinstance(model, Model):
            raise ValueError(f"model must be a model such as AspectBernoulli(4), not {model!r}.")
        if (inner := Likelihood.of(type(model))).derives or not inner.is_bernoulli:
            raise ValueError(
                f"RepeatVisits cannot take {type(model).__name__}, whose cells are not independent given its "
                "parameters. It takes AspectBernoulli, MCMM, LogisticPCA and models like them."
            )
        if getattr(model, "effort", None) is not None:
            raise ValueError("Effort belongs to a visit: give it to RepeatVisits, not to the model inside.")
        site = tuple(self.site) if isinstance(self.site, list | tuple) else (self.site,)
        if not site or not all(isinstance(name, str) for name in site):
            raise OptionError(
                Option("site"),
                f" must be the name of a metadata column, or a list of names, not {self.site!r:.60}.",
            )
        if self.effort is not None:
            checked_formula("effort", self.effort)
        settle(
            self,
            n_components=model.n_components,
            site=site if site[1:] else site[0],
            site_detection=bool(self.site_detection),
        )

    @property
    def symmetry(self) -> str:  # type: ignore[override]
        return self.model.symmetry

    @property
    def known(self) -> Known:
        return self.model.known

    @property
    def metadata_columns(self) -> tuple[str, ...]:
        of_effort = () if self.effort is None else variables_of("effort", self.effort)
        return *site_columns(self.site), *of_effort, *self.model.metadata_columns

    def with_priors(self, density: float) -> Self:
        return replace(self, model=self.model.with_priors(density))

    def parameters(self) -> dict[str, Parameter]:
        detection = Parameter(("attribute",), Betas("detection", mean=0.5, worth=2.0))
        return self.model.parameters() | {"detection": detection}

    def learned_priors(self) -> dict[str, Parameter]:
        return self.model.learned_priors()

    def priors_given(self, learned: Params) -> dict[str, dist.TorchDistribution]:
        return self.model.priors_given(learned)

    def probability(self, params: Params) -> Tensor:
        """P(some visit records a 1), of shape (..., site, attribute). With no visits given, for one."""
        chances = self.model.probability(params)
        return (chances - log_states(self.terms, params, chances, has_hits=False)[1:].exp().sum(0)).clamp(
            min=0
        )

    def cell_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        """log P(a species' records at a site), of shape (..., site, attribute). ``x`` is 1 if it has any.

        Of an ``x`` that is not the survey's own, only whether there is a record is known.
        """
        if "hits" not in params or (x == (params["hits"].sum(-2) == 0)).any():
            return super().cell_log_likelihood(params, x)
        return (
            log_states(self.terms, params, self.model.probability(params))
            .logsumexp(0)
            .masked_fill(x.isnan(), 0.0)
        )

    def bind(self, table: Any, bases: Bases = Bases()) -> Survey:  # noqa: B008
        table = table if type(table) is BinaryMatrix else BinaryMatrix(table)
        sites = by_site(table, self.site, {}, False, self.model.metadata_columns)
        if not (sites.facts["tries"] > 1).any():
            raise OptionError(
                f"No site in {self.site!r} was visited twice for the same attribute. Only repeat visits tell "
                "a species that is hard to detect from one that is rare. Check that ",
                Option("site"),
                " names the right column; or fit AspectBernoulli alone with ",
                Option("phantoms", ("absence",)),
                ", and denoise with a known ",
                Option("detection"),
                ".",
            )
        inner, terms = self.model.bind(sites, bases), self._terms(table, sites.shape[0], bases)
        survey = Survey(
            *(self, sites.shape, sites.density, inner.known, (*inner.terms, *terms), bases.of_format_2),
            table=table,
            data=sites,
            has_aspects=inner.has_aspects,
            inner=inner,
            site=self.site,
            has_abundance=self.site_detection and not bases.of_format_2,
        )
        return replace(survey, data=survey.units(table))

    def _terms(self, table: BinaryMatrix, n_sites: int, bases: Bases) -> tuple[Term, ...]:
        visits, species, terms = table.metadata, table.attribute_metadata, tuple[Term, ...]()
        effort, traits = split_effort(self.effort, visits, species)
        if effort is not None:
            made = visits[has_effort(table, variables_of("effort", effort))]
            terms += effort_terms(effort, made, table.shape[1], bases)
        if traits := traits or getattr(self.model, "traits", None):
            terms += trait_terms(traits, species, len(terms[0].basis.terms) if terms else 0, bases)
        if self.site_detection and n_sites > 1 and not bases.of_format_2:
            names = ":".join(f"`{name}`" for name in site_columns(self.site))
            (ease,) = local_terms(
                bases.design("site", f"(1|{names})", visits), Use(None), visits, "detection_"
            )
            terms += (ease,) * all(term.coefficient != ease.coefficient for term in terms)
        return terms

    def simulate(
        self,
        n_observations: int | None = None,
        n_attributes: int | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        seed: int | None = None,
        visits: int = 3,
    ) -> Simulation:
        """Draw a survey of ``n_observations`` sites, each with this many ``visits`` of average effort.

        A species is as easy to detect at every site. The table is (visit, attribute), and ``params``
        also has "present" (site, attribute).
        """
        visits, rng = whole_number("visits", visits), np.random.default_rng(seed)
        given = {name: (params or {})[name] for name in params or () if name != "present"}
        _, drawn = super().simulate(n_observations, n_attributes, params=given, seed=int(rng.integers(2**63)))
        chances = self.model.probability({name: torch.tensor(value) for name, value in drawn.items()}).numpy()
        present = rng.random(chances.shape) < chances
        sites = np.repeat(np.arange(len(present)), visits)
        cells = present[sites] & (rng.random(present[sites].shape) < drawn["detection"])
        return Simulation(
            BinaryMatrix(cells, metadata=pd.DataFrame({self.site: sites})), drawn | {"present": present}
        )
