"""A hand-written normal density that lacks its constant has the mass √(2π) in each row."""

import numpy as np
import pymc as pm

import workbench as wb

Y = np.random.default_rng(0).normal(size=30)


def test_no_evidence_rests_on_a_mass_that_is_not_one():
    with pm.Model() as short:
        pm.CustomDist("y", pm.Normal("mu"), logp=lambda y, mu: -0.5 * (y - mu) ** 2, observed=Y)
    with pm.Model() as whole:
        pm.Normal("y", pm.Normal("mu"), observed=Y)
    study = wb.fit({"short": short, "whole": whole}, sampler="laplace", seed=1, progress=False)
    evidence = wb.evidence(study["short"])
    assert not evidence.reliable and "not-a-density" in [x.code for x in evidence.findings]
    assert wb.evidence(study["whole"]).reliable
    assert "The evidence of 'short' is unreliable" in wb.compare(study).verdict
