"""Limits on the sampler's settings."""

import numpy as np
import pymc as pm
import pytest

import workbench as wb


@pytest.mark.parametrize("setting", [{"draws": 10**9}, {"tune": 10**9}, {"chains": 10**6}])
def test_absurd_settings_are_refused_before_the_model_is_built(setting):
    with pytest.raises(wb.WorkbenchError, match=f"{next(iter(setting))} must be .* the limit of"):
        wb.fit({"m": lambda data: 1 / 0}, [1.0], **setting)


def test_draws_that_cannot_fit_in_memory_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", shape=5000), observed=np.zeros(5000))
    with pytest.raises(wb.WorkbenchError, match="5,000 parameters would take at least 8,032"):
        wb.fit({"m": wb.Candidate(model, sampling={"chains": 100})}, draws=10**6)
