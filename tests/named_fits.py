"""Fits at arbitrary draws, which is all that their names and their averages' arithmetic need."""

from functools import cache

import pandas as pd
from bambi_cases import TRAIN, at_any_draws

import workbench as wb
import workbench_models as wm
from workbench.parallel.settings import RunSettings
from workbench.workflow.average import ModelAverage

DATA = TRAIN.assign(
    sigma=TRAIN.z**3,
    shape=TRAIN.x**2,
    odd=TRAIN.f.map({"a": "a, b", "b": "c]", "c": "[d], e"}),
)


def fit_of(model, data=DATA):
    return wb.Fit(fitted=at_any_draws(model, data), settings=RunSettings)


@cache
def formula_fit(text):
    """``text`` is such as "y ~ x", "poisson: count ~ x", "bambi: y ~ x" or "bambi t: y ~ x"."""
    kind, _, formula = text.rpartition(": ")
    if not kind.startswith("bambi"):
        return fit_of(getattr(wm, kind or "linear")(formula))
    import bambi as bmb

    return fit_of(bmb.Model(formula, DATA, family=kind[6:] or "gaussian"))


def average(*fits):
    """With equal weights, under the names a, b, …"""
    fits = [formula_fit(x) if isinstance(x, str) else x for x in fits]
    models = {name: fit.fitted.rename(name) for name, fit in zip("abc", fits, strict=False)}
    weights = pd.Series(1 / len(fits), list(models))
    return ModelAverage(weights=weights, method=None, models=models, seeds={}, compared=None)


def printed(fit):
    return fit.view().parts[1].frame
