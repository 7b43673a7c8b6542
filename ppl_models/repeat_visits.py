"""The occupancy model: repeat visits to sites, with another model as the community."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from . import priors
from .arguments import settle, whole_number
from .data import BinaryMatrix
from .data.facts import BoundFormula, terms_of
from .data.visits import by_site, sites_of, with_earlier_visits
from .likelihood import clamp_probability
from .model import Model, Params, replaces
from .parameter import Parameter
from .simulation import Simulation
from .terms import checked_formula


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
        if replaces(model, "derived", "cell_log_likelihood", "row_log_likelihood", "observe"):
            raise ValueError(
                f"RepeatVisits cannot take {type(model).__name__}, whose cells are not independent given its "
                "parameters. It takes AspectBernoulli, MCMM, LogisticPCA and models like them."
            )
        if getattr(model, "effort", None) is not None:
            raise ValueError("Effort belongs to a visit: give it to RepeatVisits, not to the model inside.")
        if not isinstance(self.site, str):
            raise ValueError(f"site must be the name of a metadata column, not {self.site!r:.60}.")
        if self.effort is not None:
            checked_formula("effort", self.effort)
        settle(self, n_components=model.n_components)

    @property
    def symmetry(self) -> str:  # type: ignore[override]
        return self.model.symmetry

    def with_priors(self, density: float) -> Self:
        return replace(self, model=self.model.with_priors(density))

    def parameters(self) -> dict[str, Parameter]:
        declared = self.model.parameters() | {"detection": Parameter(("attribute",), dist.Beta(1.0, 1.0))}
        return declared | ({"detection_effect": priors.effects(len(self._terms()))} if self._terms() else {})

    def learned_priors(self) -> dict[str, Parameter]:
        return self.model.learned_priors() | priors.concentrations(
            "detection_alpha", "detection_beta", dims=()
        )

    def priors_given(self, learned: Params) -> dict[str, dist.TorchDistribution]:
        given = self.model.priors_given(learned)
        if "detection_alpha" in learned:
            alpha, beta = learned["detection_alpha"], learned["detection_beta"]
            given["detection"] = dist.Beta(alpha[..., None], beta[..., None])
        return given

    def probability(self, params: Params) -> Tensor:
        """P(some visit records a 1), of shape (..., site, attribute). With no visits given, for one."""
        return self.model.probability(params) * -torch.expm1(self._log_missed(params))

    def cell_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        """log P(a species' records at a site), of shape (..., site, attribute). ``x`` is 1 if it has any."""
        chance, logits = clamp_probability(self.model.probability(params)), self._logits(params)
        hits = params["hits"] if "hits" in params else x.nan_to_num(0.0).unsqueeze(-2)
        log_missed = self._log_missed(params)
        seen = chance.log() + log_missed + (hits * logits).sum(-2)
        unseen = torch.log1p(chance * torch.expm1(log_missed))
        return torch.where(x == 1, seen, unseen).masked_fill(x.isnan(), 0.0)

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

    def _logits(self, params: Params) -> Tensor:
        """The log-odds of detection, of shape (..., site or 1, visit or 1, attribute)."""
        logits = clamp_probability(params["detection"]).logit()[..., None, None, :]
        if "effort" not in params:
            return logits
        return logits + (params["effort"] * params["detection_effect"][..., None, None, :]).sum(
            -1, keepdim=True
        )

    def _log_missed(self, params: Params) -> Tensor:
        """log P(every visit misses a species that is there), of shape (..., site or 1, attribute)."""
        return (params.get("tries", 1.0) * logsigmoid(-self._logits(params))).sum(-2)

    def _present_if_unseen(self, params: Params, chance: Tensor) -> Tensor:
        """P(present | no visit recorded it), from the community's ``chance`` (..., site, attribute)."""
        chance = clamp_probability(chance)
        missed = chance * self._log_missed(params).exp()
        return missed / (missed + 1 - chance)

    def _detection(self, params: Params) -> Tensor:
        """P(recorded | present), of shape (..., visit or 1, attribute), given "effort" (visit, term)."""
        return self._logits(params).squeeze(-3).sigmoid()

    def _effort_of(self, visits: BinaryMatrix) -> np.ndarray | None:
        """The standardised terms (visit, term)."""
        return self.effort.design.matrix(visits.metadata) if isinstance(self.effort, BoundFormula) else None

    @property
    def _community(self) -> Model:
        return self.model

    def _reads_metadata(self) -> bool:
        return True

    def _bound_to(self, data: BinaryMatrix) -> Self:
        sites = by_site(data, self.site, None, self._site_columns(data))
        if not (sites.facts["tries"] > 1).any():
            raise ValueError(
                f"No site in {self.site!r} was visited twice for the same attribute. Only repeat visits tell "
                "a species that is hard to detect from one that is rare. Check that site names the right "
                "column; or fit AspectBernoulli(K, phantoms=('absence',)) and pass denoise a known detection."
            )
        effort = self.effort and BoundFormula.of("effort", self.effort, data)
        return replace(self, model=self.model._bound_to(sites), effort=effort)

    def _site_columns(self, data: BinaryMatrix) -> list[str]:
        """The columns of the metadata that the community reads."""
        return [name for name in self.model._columns() if name in data.metadata]

    def _units(self, data: BinaryMatrix) -> BinaryMatrix:
        sites = by_site(data, self.site, self._effort_of(data), self._site_columns(data))
        return sites.with_more(self.model._facts(sites.metadata))

    def _unit_labels(self, data: BinaryMatrix) -> pd.Index:
        return sites_of(data, self.site)

    def _with_context(self, new: BinaryMatrix, training: BinaryMatrix) -> BinaryMatrix:
        return with_earlier_visits(new, training, self.site)

    def _terms(self) -> tuple[str, ...]:
        return terms_of(self.effort)

    def _covariates(self) -> tuple[str, ...]:
        return self.model._covariates()

    def _known(self) -> dict[int, str]:
        return self.model._known()

    def _log_labels(self, learned: Params) -> Tensor | None:
        return self.model._log_labels(learned)

    def _explaining(self) -> tuple[str, ...]:
        return self.model._explaining()

    def _softened(self, learned: Params) -> Params:
        return self.model._softened(learned)

    def _with_typical_priors(self, learned: Params) -> Self:
        return (
            replace(self, model=self.model._with_typical_priors(learned))
            if self.model.learned_priors()
            else self
        )

    def _resized(self, n_components: int) -> Self:
        return replace(self, model=self.model._resized(n_components))
