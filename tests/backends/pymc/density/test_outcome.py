"""A model's outcome, and the rows of the user's frame that it belongs to."""

import model_kinds as kinds
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from model_kinds import REAL, ROWS, with_any_draws

from workbench import WorkbenchError


def test_rows_take_their_labels_from_a_frame_in_any_order():
    frame = pd.DataFrame({"y": REAL}, index=[f"r{i}" for i in range(ROWS)])
    model = kinds.regression(kinds.LIKELIHOODS["normal"])
    assert with_any_draws(model, frame=frame).outcome.index.equals(frame.index)
    assert with_any_draws(model, frame=frame.sort_values("y")).outcome.index.equals(frame.index)


def test_fractions_cut_by_a_discrete_likelihood_are_refused():
    y = np.array([0.9, 1.0, 0.0])
    with pm.Model() as through_data:
        pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=pm.Data("given", y))
    with pm.Model() as through_frame:
        pm.Poisson("y", pm.Gamma("rate", 1, 1), observed=y)
    with pytest.raises(WorkbenchError, match=r"0\.9"):
        with_any_draws(through_data)
    with pytest.raises(WorkbenchError, match=r"0\.9"):
        with_any_draws(through_frame, frame=pd.DataFrame({"y": y}))


def test_the_complement_of_a_balanced_column_is_no_shuffle():
    treated = np.arange(ROWS) < ROWS / 2
    frame = pd.DataFrame({"y": REAL, "treated": 1.0 * treated})
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * pm.Data("control", 1.0 - treated), observed=REAL)
    assert with_any_draws(model, frame=frame).outcome.labelled
