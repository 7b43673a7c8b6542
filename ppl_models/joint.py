"""A model's joint distribution, with its priors settled for a table."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from pyro import poutine
from pyro.distributions import TorchDistribution
from torch import Tensor

from .arguments import settle
from .errors import Option, OptionError
from .known import Known
from .parameter import Coefficients, Parameter, Params, Prior, median_of
from .priors import Activities, Adaptive, ColumnBetas, Setting, Shares, TwoHumps, Weights
from .priors.exact import sample_exactly
from .statement import Likelihood, Statement
from .terms import Term


@dataclass(frozen=True, eq=False)
class Joint:
    """All that the programs and the methods know of a model.

    Throughout, ``given`` holds any values of the learned priors, with their declared axes, and any facts
    about some rows. A latent value that is not among them takes its prior's usual one.
    """

    model: Statement
    #: That of the table, in units and attributes.
    shape: tuple[int, int]
    #: The table's share of ones.
    density: float
    known: Known
    terms: tuple[Term, ...] = ()
    #: Fits and checkpoints of formats 1 and 2 were made under priors without humps.
    of_format_2: bool = False

    @property
    def n_attributes(self) -> int:
        return self.shape[1]

    @property
    def n_components(self) -> int:
        return self.known.n_components

    @cached_property
    def suited(self) -> Statement:
        """The model as it states its likelihood for this table."""
        suited = copy(self.model.with_priors(self.density))
        settle(suited, terms=tuple(term for term in self.terms if not term.moves))
        return suited

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Those that the likelihood reads. Known profiles are pinned, whoever stated their prior."""
        declared = dict(self.suited.parameters())
        if self.known.pinned:
            declared["profiles"] = replace(declared["profiles"], pinned=self.known.pinned)
        for name, each in declared.items():
            prior = _without_humps(each.part) if self.of_format_2 else each.part
            if isinstance(prior, Adaptive):
                terms = tuple(term for term in self.terms if term.moves == name)
                prior = prior.settled(Setting(each.dims, self.known, terms, self.density, *self.shape))
            declared[name] = replace(each, prior=prior)
        if latent := self.model.learned_priors():
            medians = self.medians(latent)
            for name in self.suited.priors_given(
                {key: latent[key].with_pinned(medians[key]) for key in latent}
            ):
                stated = _Stated(self.suited, name, latent, declared[name].part)
                declared[name] = replace(declared[name], prior=stated)
        return declared | {
            name: each for term in self.terms if term.is_parameter for name, each in term.declared().items()
        }

    @cached_property
    def learned(self) -> dict[str, Parameter]:
        """The latent values of the parameters' priors, each after those that its own prior depends on."""
        found = self.model.learned_priors()
        for name in self.parameters:
            found = found | self.latent_of(name)
        return found | self.read

    @cached_property
    def read(self) -> dict[str, Parameter]:
        """The learned values that the likelihood reads beside the parameters: those of its terms."""
        own = (term for term in self.terms if not (term.moves or term.is_parameter))
        return {name: each for term in own for name, each in (term.latent() | term.declared()).items()}

    @cached_property
    def variables(self) -> dict[str, Parameter]:
        return self.parameters | self.learned

    def latent_of(self, name: str) -> dict[str, Parameter]:
        """The learned values that a parameter's prior depends on. A pinned component's are neutral."""
        return _latent(self.parameters[name])

    @property
    def effects(self) -> tuple[str, ...]:
        """The learned values that say how terms move each component or the cells: a part of the answer."""
        return tuple(
            term.coefficient
            for term in self.terms
            if term.coefficient in self.read or (term.moves and term.use.axis)
        )

    @property
    def explaining(self) -> tuple[str, ...]:
        """`effects`, with the other learned values of their terms and of the priors that they move."""
        moved = (term.moves for term in self.terms if term.moves and term.coefficient in self.effects)
        return *dict.fromkeys(latent for name in moved for latent in self.latent_of(name)), *self.read

    def check(self) -> None:
        """Refuse a model that lacks what every analysis reads, or would ignore what is known of the rows."""
        name, profiles = type(self.model).__name__, self.model.parameters().get("profiles")
        has_profiles = profiles is not None and profiles.dims == ("component", "attribute")
        if not (has_profiles and ("memberships" in self.parameters or self.likelihood.derives)):
            raise ValueError(
                f"{name} must declare 'profiles' (component, attribute), and declare or derive "
                "'memberships' (observation, component)."
            )
        unread = [
            (term.basis.argument, term.moves) for term in self.terms if term.coefficient not in self.variables
        ]
        shares = self.parameters.get("memberships")
        if self.known.labels and shares and not isinstance(shares.prior, Shares | Activities):
            unread.append(("labels", "memberships"))
        if unread:
            raise OptionError(
                f"{name} has a prior of its own for the {unread[0][1]}, so ",
                Option(unread[0][0]),
                " would change nothing. Leave it out, or give the prior as numbers.",
            )
        self.site_priors({})

    def prior_of(self, name: str, given: Params) -> TorchDistribution:
        """A variable's prior as its part states it, not yet repeated over the variable's axes."""
        return self.variables[name].part.distribution(self.completed(name, given))

    def site_prior(self, name: str, given: Params) -> TorchDistribution:
        """The prior of a Pyro site, whose event is one row's value or else the whole free array."""
        prior, variable = self.prior_of(name, given), self.variables[name]
        whole = variable.site_shape(self.n_components, self.n_attributes)
        shape = whole[: len(whole) - prior.event_dim]
        sizes = zip(variable.dims[::-1], whole[::-1], prior.shape()[::-1], strict=False)
        if any(
            axis in ("component", "attribute") and size not in (1, needed) for axis, needed, size in sizes
        ):
            raise ValueError(
                f"The prior of {name!r} has the shape {tuple(prior.shape())}, which does not repeat over "
                f"{tuple(whole)}, the free part of its axes {variable.dims}. A value for each component of a "
                "profile needs a last axis of length 1."
            )
        return prior.expand(torch.broadcast_shapes(prior.batch_shape, shape)).to_event(len(shape))

    def site_priors(self, given: Params, names: Iterable[str] | None = None) -> dict[str, TorchDistribution]:
        """`site_prior` of these variables; by default, of the parameters."""
        return {name: self.site_prior(name, given) for name in (self.parameters if names is None else names)}

    def log_factor(self, given: Params) -> Tensor | None:
        """The log probability (..., observation) of the rows' labels, where a prior predicts them."""
        factors = (
            each.part.log_factor(self.completed(name, given)) for name, each in self.parameters.items()
        )
        found = [factor for factor in factors if factor is not None]
        return sum(found[1:], found[0]) if found else None

    def draw(self, names: Iterable[str], given: Params, n_rows: int = 0) -> dict[str, Tensor]:
        """Draw these variables in turn from their priors, in float64, with torch's generator."""
        values = dict(given)
        for name in names:
            prior, variable = self.site_prior(name, values), self.variables[name]
            if variable.per_row and prior.batch_shape:
                values[name] = sample_exactly(prior)
            else:
                values[name] = variable.with_pinned(sample_exactly(prior, (n_rows,) * variable.per_row))
        return values

    def over_rows(self, draws: Params) -> dict[str, Tensor]:
        """The draws of what the memberships' prior reads, with one more batch axis for the rows."""
        latent = self.latent_of("memberships")
        return {
            name: draws[name].unsqueeze(-1 - len(latent[name].dims)) for name in latent.keys() & draws.keys()
        }

    def expected_memberships(self, draws: Params, facts: Params) -> Tensor:
        """The mean (..., row, component) before any cell is seen, from draws (...) of shared variables."""
        if "memberships" in self.parameters:
            return self.prior_of("memberships", self.over_rows(draws) | dict(facts)).mean
        blank = {
            name: value[..., :0] if "attribute" in self.variables[name].dims else value
            for name, value in draws.items()
        }
        return self.suited.derived(blank | dict(facts), blank["profiles"].new_zeros(1, 0))["memberships"]

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood.of(type(self.model))

    def probability(self, params: Params) -> Tensor:
        return self.suited.probability(params)

    def row_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        """The terms (..., observation) that the program adds for each row."""
        if self.likelihood.ends_in_rows:
            return self.suited.row_log_likelihood(params, x)
        with poutine.block():
            trace = poutine.trace(self.suited.observe).get_trace(params, x)
        total = x.new_zeros(len(x))
        trace.compute_log_prob()
        for name, site in trace.nodes.items():
            if site["type"] != "sample" or poutine.util.site_is_subsample(site):
                continue
            if not site["is_observed"]:
                raise ValueError(
                    f"observe samples {name!r} although it was given data. Declare it in parameters(), or "
                    "sum it out of the likelihood."
                )
            total = total + site["log_prob"]
        return total

    def cell_log_likelihood(self, params: Params, x: Tensor) -> Tensor:
        """The program's log P(cell | the rest of its row), of shape (..., observation, attribute)."""
        stated = self.suited.cell_log_likelihood(params, x)
        if self.likelihood.ends_in_cells:
            return stated
        whole, columns = self.row_log_likelihood(params, x), torch.arange(x.shape[-1], device=x.device)

        def by_difference(left_out: Tensor) -> Tensor:
            return whole - self.row_log_likelihood(params, x.masked_fill(left_out, torch.nan))

        # A model that states its rows may state its cells too, which saves a pass for each column.
        turns = (columns - torch.arange(len(x), device=x.device)[:, None]) % len(columns)
        tried = columns == turns.masked_fill(x.isnan(), len(columns)).argmin(-1, keepdim=True)
        if torch.allclose((stated * tried).sum(-1), by_difference(tried), rtol=1e-7, atol=1e-7):
            return stated
        return torch.stack([by_difference(columns == column) for column in columns], -1)

    def completed(self, name: str, given: Params) -> Params:
        """As a variable's prior takes them: without pinned components, and with usual values for the rest."""
        if isinstance(self.variables[name].prior, _Stated):
            return given
        learned = self.learned
        free = {
            key: learned[key].without_pinned(each) if key in learned else each for key, each in given.items()
        }
        return self._usual[name] | free

    def medians(self, latent: dict[str, Parameter]) -> dict[str, Tensor]:
        """Without pinned components."""
        return self._expanded(latent, {name: median_of(each.prior) for name, each in latent.items()})

    @cached_property
    def _usual(self) -> dict[str, dict[str, Tensor]]:
        return {
            name: self._expanded(self.learned, each.part.usual()) for name, each in self.variables.items()
        }

    def _expanded(self, declared: dict[str, Parameter], values: Params) -> dict[str, Tensor]:
        shapes = {
            name: each.site_shape(self.n_components, self.n_attributes) for name, each in declared.items()
        }
        return {
            name: value.expand(torch.broadcast_shapes(value.shape, shapes.get(name, ())))
            for name, value in values.items()
        }


def _latent(parameter: Parameter) -> dict[str, Parameter]:
    n_pinned = 0 if isinstance(parameter.prior, _Stated) else len(parameter.pinned)
    found: dict[str, Parameter] = {}
    for name, each in parameter.part.latent().items():
        pins = (0.0 if isinstance(each, Coefficients) else 1.0,) * n_pinned
        each = replace(each, pinned=pins) if pins and each.dims[:1] == ("component",) else each
        found |= _latent(each) | {name: each}
    return found


@dataclass(frozen=True, eq=False)
class _Stated(Prior):
    """A prior that `Model.priors_given` states. Without the latent values it is the declared one."""

    model: Statement
    name: str
    values: dict[str, Parameter]
    declared: Prior

    def latent(self) -> dict[str, Parameter]:
        return self.values

    def usual(self) -> dict[str, Tensor]:
        return {}

    def distribution(self, given: Params) -> TorchDistribution:
        stated = self.model.priors_given(given) if given.keys() & self.values.keys() else {}
        return stated.get(self.name) or self.declared.distribution(self.declared.usual())


def _without_humps(prior: Prior) -> Prior:
    if type(prior) is Weights or type(prior) is Activities:
        return prior.plain
    return ColumnBetas("profile") if type(prior) is TwoHumps else prior
