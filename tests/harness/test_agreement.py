"""A quick slice of the harness. `make accuracy` runs all of it. Expected values are PyMC's."""

import inspect

import pymc as pm
import pytest

from harness.checks import UNSAMPLED_CHECKS, loo
from harness.example import Example
from harness.likelihoods import LIKELIHOODS
from harness.results import run_check, run_checks

# Base classes, other names for a class, and wrappers, which are the grammar's forms.
NOT_FAMILIES = """Continuous Discrete Distribution SymbolicRandomVariable DensityDist Lognormal
    Censored Truncated Mixture CustomDist"""
# Six priors, a likelihood with no density, and one that needs another package.
LEFT_OUT = "Flat HalfFlat Interpolated LKJCholeskyCov LKJCorr ICAR Simulator PolyaGamma"


def test_the_grammar_has_every_likelihood():
    members = {name: getattr(pm.distributions, name) for name in pm.distributions.__all__}
    classes = {name for name, member in members.items() if inspect.isclass(member)}
    assert classes - set(LIKELIHOODS) == {*NOT_FAMILIES.split(), *LEFT_OUT.split()}


# Between them: a censored and a truncated family, a mixture, recoded groups, missing outcomes, and
# plain arrays in a CustomDist.
@pytest.mark.parametrize(
    "seed", [6, 24, *(pytest.param(x, marks=pytest.mark.slow) for x in (71, 113, 157, 193))]
)
def test_density_gradient_scores_simulation_and_predictions_agree(seed):
    results = run_checks(seed, UNSAMPLED_CHECKS)
    assert [result for _, result, _ in results] == ["agrees"] * 5, results


@pytest.mark.slow
@pytest.mark.parametrize("seed", [18, 35, 111])
def test_loo_agrees_with_exact_refits(seed):
    assert run_checks(seed, [loo]) == [("loo", "agrees", "")]


@pytest.mark.filterwarnings("ignore")
def test_every_check_finds_a_planted_fault(monkeypatch):
    """The library is given a model whose predictor is shifted, and PyMC the true one."""
    example, normal = Example(18), LIKELIHOODS["Normal"]
    with monkeypatch.context() as planted:
        planted.setitem(LIKELIHOODS, "Normal", lambda eta, s: normal(eta + 0.3, s))
        assert example.unsampled
    assert {run_check(check, example)[0] for check in UNSAMPLED_CHECKS} == {"silent mismatch"}
