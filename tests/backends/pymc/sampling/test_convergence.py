"""Convergence findings, on chains with a known fault."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import workbench_models as wm
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.backends.pymc.sampling.convergence import diagnose

GOOD = np.random.default_rng(0).normal(size=(4, 1000, 7))
SLOW = np.repeat(GOOD[:, :50], 20, axis=1)


@pytest.fixture(scope="module")
def graph():
    with pm.Model(coords={"city": ["Bergen", "Oslo"], "party": ["left", "mid", "right"]}) as model:
        pm.HalfNormal("s")
        pm.HalfNormal("a", dims="city")
        pm.Dirichlet("w", np.ones(3), dims="party")
        pm.Normal("b", shape=(1, 2))
    return ModelGraph(model)


def apart(position, gap=2, chains=GOOD):
    return chains + gap * np.eye(chains.shape[2])[position] * np.arange(4)[:, None, None]


def codes(result):
    return {finding.code: finding.severity for finding in result.findings}


@pytest.mark.parametrize(
    ("position", "label"), [(0, "'s'"), (2, "'a[Oslo]'"), (3, "'w'"), (6, "'b[0, 1]'")]
)
def test_a_finding_names_the_parameter_by_its_labels(graph, position, label):
    [finding] = diagnose(apart(position, 0.6), graph, {}).findings
    assert f"for {label}, above" in finding.message


def test_a_catalogue_model_names_the_term():
    data = pd.DataFrame(GOOD[0, :20, :3], columns=["y", "age", "dose"])
    graph = ModelGraph(wm.linear("y ~ age + dose").build(data).model)
    position = graph.parameters["standardised"].start + 2
    [finding] = diagnose(apart(position, chains=GOOD[..., :4]), graph, {}).findings
    assert "'coefficient[dose]'" in finding.message


def test_a_parameter_that_never_moves_is_named(graph):
    stuck = np.where(np.arange(7) == 2, 0.3, GOOD)
    assert "Every draw of 'a[Oslo]'" in diagnose(stuck, graph, {}).findings[0].message


def test_each_cause_is_reported_once(graph):
    funnel = {"diverging": GOOD[..., 0] > 2, "energy": GOOD[..., 0].cumsum(axis=1)}
    assert not diagnose(GOOD, graph, {"diverging": np.zeros((4, 1000))}).findings
    assert codes(diagnose(apart(0), graph, {})) == {"rhat": "error"}
    assert codes(diagnose(apart(0, 0.25), graph, {})) == {"rhat": "warning"}
    assert codes(diagnose(GOOD[:1].cumsum(axis=1), graph, {})) == {"rhat": "error"}
    assert codes(diagnose(SLOW, graph, {})) == {"low-ess": "warning"}
    assert codes(diagnose(SLOW, graph, funnel)) == {"divergences": "warning"}
    assert "independent ones" in diagnose(SLOW, graph, funnel).findings[0].message
    assert codes(diagnose(GOOD, graph, {"energy": funnel["energy"]})) == {"low-bfmi": "warning"}
