import torch
from pyro import poutine

from ppl_models import MCMM


def test_a_weight_that_rounds_to_its_bound_has_a_finite_density_and_slope():
    weights = torch.tensor([[-1.0, 1.0, 0.3]], requires_grad=True)
    program = poutine.condition(MCMM(1), {"profiles": weights, "memberships": torch.full((3, 1), 0.5)})
    density = poutine.trace(program).get_trace(torch.eye(3)).log_prob_sum()
    assert density.isfinite()
    assert torch.autograd.grad(density, weights)[0].isfinite().all()
