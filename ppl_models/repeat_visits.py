"""The occupancy model: repeat visits to sites, with another model as the community."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from .arguments import settle, whole_number
from .bound import Bases, Bound
from .data import BinaryMatrix
from .data.facts import Facts
from .data.visits import by_site, sites_of, with_earlier_visits
from .errors import Option, OptionError
from .known import Known
from .model import Model
from .noise import Chances, Draws, Noise
from .parameter import Parameter, Params
from .priors import Betas
from .simulation import Simulation
from .statement import Likelihood, clamp_probability
from .terms import Design, Slopes, Term, Use, checked_formula, variables_of


@dataclass(frozen=True)
class RepeatVisits(Model):
    """Rows are visits to sites, and a visit may miss a species that is there.

    ::

        present    y[i, t]  ~ Bernoulli(the community's probability)      (site, attribute)
        detection  d[t]     ~ Beta(alpha, beta), both learned             (attribute,)
        visit j of site i records a 1 with probability y[i, t] * sigmoid(logit d[t] + effort[j] @ b)

    The program sums y out. Its plate "observation" holds the sites, and so do a fit's memberships. It
    assumes that a site does not change between its visits, and that nothing absent is ever recorded.

    Parameters
    ----------
    model
        The community, such as ``AspectBernoulli(10)``, which also has `EM` and `Gibbs`; or an `MCMM`, a
        `LogisticPCA` or a model of your own whose cells are independent given its parameters. Its
        covariates and labels describe sites, so a site's visits must agree on them.
    site
        The metadata column that names each visit's site.
    effort
        A formula over the metadata, such as "log(duration_min)". Its terms are standardised, so d is the
        detection at average effort, and b is "detection_effect" (term,) ~ Normal(0, 1).
    """

    n_components: int = field(init=False, repr=False)
    model: Model
    site: str = "site"
    _: KW_ONLY
    effort: str | None = None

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
        if not isinstance(self.site, str):
            raise OptionError(
                Option("site"), f" must be the name of a metadata column, not {self.site!r:.60}."
            )
        if self.effort is not None:
            checked_formula("effort", self.effort)
        settle(self, n_components=model.n_components)

    @property
    def symmetry(self) -> str:  # type: ignore[override]
        return self.model.symmetry

    @property
    def known(self) -> Known:
        return self.model.known

    @property
    def metadata_columns(self) -> tuple[str, ...]:
        of_effort = () if self.effort is None else variables_of("effort", self.effort)
        return self.site, *of_effort, *self.model.metadata_columns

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
        return self.model.probability(params) * -torch.expm1(_log_missed(params))

    def cell_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        """log P(a species' records at a site), of shape (..., site, attribute). ``x`` is 1 if it has any.

        Of an ``x`` that is not the survey's own, only whether there is a record is known.
        """
        if "hits" not in params or (x == (params["hits"].sum(-2) == 0)).any():
            return super().cell_log_likelihood(params, x)
        chance, log_missed = clamp_probability(self.model.probability(params)), _log_missed(params)
        seen = chance.log() + log_missed + (params["hits"] * _logits(params)).sum(-2)
        unseen = torch.log1p(chance * torch.expm1(log_missed))
        return torch.where(x == 1, seen, unseen).masked_fill(x.isnan(), 0.0)

    def bind(self, table: Any, bases: Bases = Bases()) -> "Survey":  # noqa: B008
        table = table if type(table) is BinaryMatrix else BinaryMatrix(table)
        sites = by_site(table, self.site, None, self.model.metadata_columns)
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
        inner, terms = self.model.bind(sites, bases), tuple[Term, ...]()
        if self.effort is not None:
            basis = bases.design("effort", self.effort, table.metadata[_has_effort(table, self.effort)])
            terms = (Slopes(basis, Use(None), "effort", "detection_effect", "term"),)
        survey = Survey(
            *(self, sites.shape, sites.density, inner.known, (*inner.terms, *terms), bases.of_format_2),
            table=table,
            data=sites,
            has_aspects=inner.has_aspects,
            inner=inner,
            site=self.site,
        )
        return replace(survey, data=survey.units(table))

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

        The table is (visit, attribute), and ``params`` also has "present" (site, attribute).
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


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey(Bound):
    """The units are the sites, and their facts count the visits."""

    inner: Bound
    site: str

    rows_are_units: ClassVar[bool] = False

    @property
    def community(self) -> Bound:
        return self.inner

    @property
    def effort(self) -> Design | None:
        return self.bases.designs.get("effort")

    def effort_of(self, visits: BinaryMatrix) -> np.ndarray | None:
        """The terms (visit, term). A blank visit whose effort is missing has the average one."""
        if not self.effort:
            return None
        terms, known = (
            np.zeros((visits.shape[0], len(self.effort.terms))),
            _has_effort(visits, self.effort.formula),
        )
        if known.any():
            terms[known] = self.effort.matrix(visits.metadata[known])
        return terms

    def facts(self, metadata: pd.DataFrame) -> Facts:
        return self.inner.facts(metadata)

    def units(self, table: BinaryMatrix) -> BinaryMatrix:
        sites = by_site(table, self.site, self.effort_of(table), self.inner.model.metadata_columns)
        return sites.with_more(self.facts(sites.metadata))

    def unit_labels(self, table: BinaryMatrix) -> pd.Index:
        return sites_of(table, self.site)

    def new_units(self, new_rows: object) -> BinaryMatrix:
        return self.units(with_earlier_visits(self.matched(new_rows), self.table, self.site))

    def on(self, table: BinaryMatrix) -> Self:
        part = super().on(table)
        return replace(part, inner=self.inner.on(BinaryMatrix(part.data)))

    def renamed(self, names: list[str]) -> Self:
        return replace(super().renamed(names), inner=self.inner.renamed(names))

    def noise(self, kinds: np.ndarray, detection: float | None = None) -> "Misses":
        if detection is not None:
            raise OptionError(
                Option("detection"),
                " applies to AspectBernoulli on a single table. Repeat visits measure it themselves.",
            )
        return Misses(kinds, None, self.of_format_2)


def _has_effort(visits: BinaryMatrix, formula: str) -> np.ndarray:
    """Which visits (visit,) were made, or state an effort all the same."""
    used = visits.metadata.loc[:, visits.metadata.columns.isin(variables_of("effort", formula))]
    return (visits.row_observed > 0) | (used.notna() & used.ne("")).all(axis=1).to_numpy(bool)


class Misses(Noise):
    """Visits miss what is there. A pinned phantom is corrected for on top of that."""

    is_plain = False
    level = (
        "Repeat visits set the level of detection. It holds if sites do not change between visits, and "
        "counts only species that a visit could have found."
    )

    def explains(self, recorded: int) -> bool:
        return recorded == 0 or super().explains(recorded)

    def truly_one(self, draws: Draws, codes: np.ndarray, chances: Chances) -> np.ndarray:
        present = presence(draws, codes, chances(draws))
        if self.overwrites:
            present += (1 - present) * super().truly_one(draws, np.zeros_like(codes), chances)
        return present


def presence(draws: Draws, codes: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """P(present | a site's visits), of shape (draw, site, attribute), from the community's ``chances``."""
    facts: Facts = {name: draws[name][0] for name in ("tries", "effort") if name in draws}
    chance = clamp_probability(torch.tensor(chances, dtype=torch.float64))
    missed = chance * _log_missed(_of_detection(draws, facts)).exp()
    return np.where(codes == 1, 1.0, (missed / (missed + 1 - chance)).numpy())


def detection(draws: Draws, effort: np.ndarray | None) -> np.ndarray:
    """P(recorded | present), of shape (draw, visit or 1, attribute), given the effort (visit, term)."""
    facts = {} if effort is None else {"effort": effort}
    return _logits(_of_detection(draws, facts)).squeeze(-3).sigmoid().numpy()


def _of_detection(draws: Draws, facts: Facts) -> Params:
    values = {name: draws[name] for name in ("detection", "detection_effect") if name in draws} | facts
    return {name: torch.tensor(value, dtype=torch.float64) for name, value in values.items()}


def _logits(params: Params) -> Tensor:
    """The log-odds of detection, of shape (..., site or 1, visit or 1, attribute)."""
    logits = clamp_probability(params["detection"]).logit()[..., None, None, :]
    if "effort" not in params:
        return logits
    return logits + (params["effort"] * params["detection_effect"][..., None, None, :]).sum(-1, keepdim=True)


def _log_missed(params: Params) -> Tensor:
    """log P(every visit misses a species that is there), of shape (..., site or 1, attribute)."""
    return (params.get("tries", 1.0) * logsigmoid(-_logits(params))).sum(-2)
