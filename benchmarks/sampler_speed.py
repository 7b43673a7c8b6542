"""The median effective draws a second of one chain under fixed priors, warm-up included."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from inference import NUTS, Gibbs
from inference.diagnostics.convergence import ess_bulk
from inference.posterior.alignment import Components
from inference.posterior.draws import arrays_of
from ppl_models import MCMM, AspectBernoulli, BinaryMatrix, Model, datasets

from .measuring import Row, against, in_new_process, quiet_fit, timed

# Pyro's NUTS is kept short, since a draw takes it several seconds. Each NUTS warms up as long as it draws.
GIBBS_DRAWS, NUMPYRO_DRAWS, PYRO_DRAWS = 1000, 500, 60


def median_ess(draws: dict[str, np.ndarray]) -> float:
    values = [value.reshape(*value.shape[:2], -1) for value in draws.values()]
    return float(np.nanmedian(ess_bulk(np.concatenate(values, axis=2))))


def rate_of_fit(
    model: Model, data: BinaryMatrix, sampler: Any, n_draws: int, seed: int = 0, **options: Any
) -> float:
    quiet_fit(model, data, sampler(1, 0, 1), n_jobs=1)
    result, seconds = timed(
        quiet_fit, model, data, sampler(chains=1, draws=n_draws, **options), seed, n_jobs=1
    )
    return median_ess(arrays_of(result.posterior)) / seconds


def rate_of_numpyro(model: AspectBernoulli, codes: np.ndarray) -> float:
    """Timed on a second run, which leaves out JAX's compilation."""
    import jax
    import numpyro
    from numpyro import distributions as dist

    def program() -> None:
        (n_rows, n_columns), size = codes.shape, model.n_components
        profiles = numpyro.sample("profiles", dist.Beta(*model.profile_prior).expand((size, n_columns)))
        shares = dist.Dirichlet(np.full(size, model.membership_prior)).expand((n_rows,))
        numpyro.sample("x", dist.Bernoulli(numpyro.sample("memberships", shares) @ profiles), obs=codes)

    def sample(seed: int) -> dict[str, np.ndarray]:
        sampler.run(jax.random.PRNGKey(seed))
        return {name: np.array(value) for name, value in sampler.get_samples(group_by_chain=True).items()}

    sampler = numpyro.infer.MCMC(
        numpyro.infer.NUTS(program), num_warmup=NUMPYRO_DRAWS, num_samples=NUMPYRO_DRAWS, progress_bar=False
    )
    sample(0)
    draws, seconds = timed(sample, 1)
    Components(model.bind(codes)).align(draws)
    return median_ess(draws) / seconds


def run() -> Iterator[Row]:
    aspects = AspectBernoulli(4, profile_prior=(0.5, 0.5), membership_prior=0.5)
    data = aspects.simulate(200, 100, seed=0).data
    ours = np.median([rate_of_fit(aspects, data, Gibbs, GIBBS_DRAWS, seed) for seed in range(5)])
    peer = in_new_process(rate_of_numpyro, aspects, data.codes())
    yield against(
        "Gibbs, 200 x 100, K = 4", f"{ours:,.0f}/s", f"{peer:.1f}/s (NumPyro NUTS)", ours / peer, 30
    )
    data = datasets.squares(copies=20, flip=0.1)
    causes = MCMM(6, profile_prior=0.5, membership_prior=(1 / 3, 2 / 3))
    ours, peer = (
        rate_of_fit(causes, data, Gibbs, GIBBS_DRAWS),
        rate_of_fit(causes, data, NUTS, PYRO_DRAWS, tune=PYRO_DRAWS),
    )
    yield against(
        "MCMM Gibbs, noisy squares", f"{ours:,.0f}/s", f"{peer:.2f}/s (Pyro NUTS)", ours / peer, 100
    )
