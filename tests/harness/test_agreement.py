"""A quick slice of the harness. `make accuracy` runs all of it. Expected values are PyMC's."""

import inspect

import pymc as pm

from harness.likelihoods import LIKELIHOODS

# Base classes, other names for a class, and wrappers, which are the grammar's forms.
NOT_FAMILIES = """Continuous Discrete Distribution SymbolicRandomVariable DensityDist Lognormal
    Censored Truncated Mixture CustomDist"""
# Six priors, a likelihood with no density, and one that needs another package.
LEFT_OUT = "Flat HalfFlat Interpolated LKJCholeskyCov LKJCorr ICAR Simulator PolyaGamma"


def test_the_grammar_has_every_likelihood():
    members = {name: getattr(pm.distributions, name) for name in pm.distributions.__all__}
    classes = {name for name, member in members.items() if inspect.isclass(member)}
    assert classes - set(LIKELIHOODS) == {*NOT_FAMILIES.split(), *LEFT_OUT.split()}
