import pytest

from inference.methods.priors import with_chosen_priors, with_priors_for_a_guide
from inference.runtime.job import Job
from ppl_models import AspectBernoulli


@pytest.mark.parametrize(("profile_prior", "membership_prior"), [((0.05, 0.15), 0.05), ((1.0, 0.5), 0.3)])
def test_chosen_priors_are_near_those_that_made_the_table(profile_prior, membership_prior):
    data = AspectBernoulli(3, (), profile_prior, membership_prior).simulate(300, 200, seed=0).data
    chosen = with_chosen_priors(AspectBernoulli(3), data, Job(0))
    assert chosen.profile_prior == pytest.approx(profile_prior, rel=0.4)
    assert chosen.membership_prior == pytest.approx(membership_prior, rel=0.4)


def test_a_guide_gets_floors_under_chosen_priors_but_not_under_given_ones():
    given = AspectBernoulli(3, (), (0.02, 0.06), 0.02)
    data = given.simulate(100, 100, seed=0).data
    chosen, raised = (
        choose(AspectBernoulli(3), data, Job(0)) for choose in (with_chosen_priors, with_priors_for_a_guide)
    )
    assert raised.profile_prior == pytest.approx(
        [0.5 * each / sum(chosen.profile_prior) for each in chosen.profile_prior], rel=0.01
    )
    assert raised.membership_prior == 0.15
    assert with_priors_for_a_guide(given, data, Job(0)) == given
