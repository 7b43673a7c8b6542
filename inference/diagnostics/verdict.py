"""What is wrong with a fit, in plain words, and what to try."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from textwrap import fill

import numpy as np

from ppl_models.errors import Message, Option
from ppl_models.priors import Weights
from ppl_models.priors.betas import Sharp

from ..posterior.draws import Posterior
from ..posterior.roles import empty_components
from .agreement import FEWEST_EFFECTIVE, FEWEST_JUDGED, MANY_VALUES, effective_draws
from .chains import judge_chains, narrowing
from .finding import Finding, listed
from .labels import judge_labels
from .stability import duplicates, has_structure, says_nothing, stable_components
from .structure import gain_over_column_means

# Restarts that differ in no more than this share of their memberships reached the same mode.
SAME_MODE = 0.03
# A rival is a different solution whose objective is within this many nats of the best.
CLOSE_NATS = 5.0
RIVAL_DISTANCE = 0.1
# In nats a cell, on the fit's own cells.
LEAST_GAIN = 1e-5
FULLNESS = Message(
    "Some rows have far fewer ones than others, and one component, the phantom, stands for that. One table "
    "cannot tell a poor record from a row that truly holds little, such as a small basket. "
    "If you know that it is noise, say so with ",
    Option("phantoms"),
    ", or run ",
    Option("denoise"),
    ".",
)


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """The verdict on a fit. Print it to read it.

    Attributes
    ----------
    problems
        Reasons not to trust the fit yet, each with what to try.
    notes
        What else is worth knowing about it.
    """

    findings: list[Finding]

    @property
    def problems(self) -> list[str]:
        return [str(each) for each in self.findings if each.is_problem]

    @property
    def notes(self) -> list[str]:
        return [str(each) for each in self.findings if not each.is_problem]

    @property
    def ok(self) -> bool:
        """Whether there are no problems."""
        return not self.problems

    def spelled(self, spell: Callable[[Option], str]) -> str:
        """As it is printed, with the options as a front end spells them."""
        problems, notes = (
            [
                fill(
                    each.spelled(spell),
                    100,
                    initial_indent="- ",
                    subsequent_indent="  ",
                    break_on_hyphens=False,
                )
                for each in self.findings
                if each.is_problem == kind
            ]
            for kind in (True, False)
        )
        count = len(problems)
        heading = f"{count} problem{'s' * (count > 1)} found:" if count else "No problems found."
        return "\n".join([heading, *problems, *["Notes:"] * bool(notes), *notes])

    def __repr__(self) -> str:
        return self.spelled(str)


def diagnose(posterior: Posterior) -> Diagnostics:
    checks = (
        _stopping,
        judge_chains,
        _structure,
        _restarts,
        _divergences,
        _components,
        judge_labels,
        _stability,
        _intervals,
        _short_chain,
        _level,
    )
    findings = [finding for check in checks for finding in check(posterior)]
    return Diagnostics(findings + [Finding(False, note) for note in posterior.run.notes])


def _stopping(posterior: Posterior) -> Iterator[Finding]:
    run = posterior.run
    if run.interrupted:
        yield Finding(True, "The fit was interrupted before its end. Run it again, or resume its checkpoint.")
    elif not run.converged and run.kind != "mcmc":
        of_svi = Message(Option("steps"), ", or a low ", Option("learning_rate"))
        limit = of_svi if run.objective == "ELBO" else Option("max_iterations")
        yield Finding(True, f"Not converged: the {run.objective} was still rising. Raise ", limit, ".")


def _structure(posterior: Posterior) -> Iterator[Finding]:
    memberships = posterior.params["memberships"].to_numpy()
    if posterior.bound.n_components == 1 and np.allclose(memberships, 1):
        yield Finding(False, "With one component, every row gets the column means.")
    elif not has_structure(posterior):
        yield Finding(
            True,
            "The components explain nothing beyond the column means: the columns are no more related than "
            "they are with each one shuffled. Do not interpret the components. More rows may show a pattern.",
        )
    elif gain_over_column_means(posterior) < LEAST_GAIN:
        yield Finding(
            True,
            "The components explain nothing beyond the column means, although the columns are related. Let "
            "the method run longer or faster, leave the priors unset, or try another model.",
        )


def _restarts(posterior: Posterior) -> Iterator[Finding]:
    distances = np.array(posterior.run.restart_distances)
    if len(distances) == 1:
        yield Finding(False, "With one restart there is no telling whether a better mode exists.")
    if len(distances) < 2:
        return
    gaps = posterior.run.restart_objectives[0] - np.array(posterior.run.restart_objectives)
    reached = int((distances <= SAME_MODE).sum())
    if reached > 1:
        yield Finding(False, f"{reached} of {len(distances)} restarts reached the best mode.")
    else:
        yield Finding(
            True,
            f"Only 1 of {len(distances)} restarts reached the best mode, so a better one may exist. The next "
            f"best is {gaps[1]:,.1f} nats lower and differs in {distances[1]:.0%} of the memberships. "
            "Try more restarts or fewer components.",
        )
    rivals = np.flatnonzero((distances > RIVAL_DISTANCE) & (gaps < CLOSE_NATS))
    if len(rivals):
        yield Finding(
            True,
            f"A rival mode is close: only {gaps[rivals[0]]:.1f} nats below the best, it differs in "
            f"{distances[rivals[0]]:.0%} of the memberships. The data do not choose between them, and the "
            "intervals cover just one. Try fewer components, or compare fits from several seeds.",
        )


def _divergences(posterior: Posterior) -> Iterator[Finding]:
    if "diverging" in posterior.sample_stats and (count := int(posterior.sample_stats["diverging"].sum())):
        yield Finding(
            True,
            f"There were {count} divergences in {posterior.sample_stats['diverging'].size:,} draws, so "
            "part of the posterior was missed. Raise ",
            Option("target_accept"),
            ", or use ",
            Option("Gibbs"),
            ".",
        )


def _components(posterior: Posterior) -> Iterator[Finding]:
    labels, empty = posterior.components, empty_components(posterior.estimate())
    if empty.any():
        yield Finding(
            True,
            f"{empty.sum()} of {len(labels)} components are empty ({', '.join(map(str, labels[empty]))}). "
            "They do predictions no harm, but mean nothing: try ",
            Option("n_components", max(1, int((~empty).sum()))),
            ".",
        )
    twins = [f"{labels[first]} and {labels[second]}" for first, second in duplicates(posterior)]
    if twins:
        shown = "; ".join(twins[:5]) + f"; and {len(twins) - 5} more pairs" * (len(twins) > 5)
        yield Finding(True, f"Some components are duplicates ({shown}). Try fewer components.")


def _stability(posterior: Posterior) -> Iterator[Finding]:
    stable = stable_components(posterior)
    if stable is None or stable.all() or not has_structure(posterior):
        return
    # Those that are empty or duplicates have been told of.
    if not len(doubtful := posterior.components[~stable & ~says_nothing(posterior)]):
        return
    is_sampled = posterior.run.kind == "mcmc"
    # Chains that disagree have been told of. A poor restart casts no doubt, unless no component survives it.
    yield Finding(
        posterior.run.converged if is_sampled else not stable.any(),
        f"Not every {'chain' if is_sampled else 'restart'} finds {listed('component', doubtful)} in use and "
        "alike. ",
        Message("The others are stable: see ", Option("stability(result)"), ".")
        if stable.any()
        else "No component is stable.",
        " Interpret only stable ones, or try fewer components.",
    )


def _intervals(posterior: Posterior) -> Iterator[Finding]:
    run = posterior.run
    sharp = [name for name, each in posterior.bound.parameters.items() if isinstance(each.prior, Sharp)]
    if sharp and run.kind != "point" and all(posterior.draws[name].all() for name in sharp):
        yield Finding(
            False,
            "This method follows gradients, so no value is exactly 0 or 1, and smooth priors stand in for "
            "those that allow it.",
        )
    if run.kind == "point":
        yield Finding(False, "There are no intervals, because of ", Option("draws", 0), ".")
    elif run.kind == "given":
        yield Finding(False, "The draws are your own script's, so whether it converged is not judged.")
    elif run.kind == "variational" and not run.thin:
        yield Finding(
            False, "The intervals are a guide's, and may be a little narrow. NUTS gives exact ones."
        )
    elif run.kind != "mcmc":
        yield Finding(False, "The intervals come from one chain, and so leave out any other mode.")


def _short_chain(posterior: Posterior) -> Iterator[Finding]:
    if posterior.run.kind == "mcmc":
        return
    is_large = sum(each.size for each in posterior.params.values()) >= MANY_VALUES
    fewest = FEWEST_EFFECTIVE if is_large else FEWEST_JUDGED
    if (size := effective_draws(posterior.draws["profiles"].to_numpy()[0], fewest)) < FEWEST_EFFECTIVE:
        more = Message(
            "Fit again with ", Option("draws", 8 * posterior.n_draws), ", or use ", Option("Gibbs"), "."
        )
        yield Finding(
            True,
            "The intervals may be too narrow: the chain mixes slowly, and a quarter of the profile values "
            f"have an ESS of {size:.0f} or less. ",
            "Make more draws." if posterior.run.kind == "given" else more,
            narrowing(posterior),
        )


def _level(posterior: Posterior) -> Iterator[Finding]:
    bound = posterior.bound
    if bound.n_components > bound.model.n_components:
        yield Finding(False, "Every component had a name, so one more was added as the absence phantom.")
    if (size := bound.n_components) < (asked := bound.model.n_components):
        yield Finding(
            False,
            f"{size} of the {asked} causes are in use. The rest added nothing, and were dropped.",
        )
    elif isinstance(bound.parameters["profiles"].prior, Weights) and bound.rows_are_units and size > 1:
        yield Finding(
            False,
            f"All {size} causes were kept. To see whether there are more, try ",
            Option("n_components", 2 * size),
            ".",
        )
    if (posterior.phantom_kinds != "").any() and not bound.is_noisy:
        yield Finding(False, FULLNESS)
    if level := posterior.noise().level:
        yield Finding(False, level)
