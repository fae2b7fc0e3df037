"""The fits of a saved policy, whose file holds no training rows."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from workbench.backends.columns.sources import ColumnSources, decode_outcome
from workbench.backends.pymc.catalogue_fit import CatalogueFit
from workbench.backends.pymc.fitted import PyMCFit
from workbench.backends.pymc.hand_written_fit import HandWrittenFit
from workbench.backends.pymc.rebuild.inputs import FunctionInputs
from workbench.backends.standalone.catalogue import RowlessFit
from workbench.backends.standalone.fit import TrainingRecord
from workbench.core.model import Adapter
from workbench.core.state import State, decode_value
from workbench.predictive.recodings import NumericRecoding


def without_rows(fit: PyMCFit, state: State) -> Adapter:
    """A policy's fit as it was saved: the reverse of ``policy_state``."""
    if isinstance(fit, CatalogueFit) and "state" in state:
        return RowlessFit(
            name=fit.name,
            outcome=replace(fit.outcome, values=np.empty(0, int), index=pd.RangeIndex(0)),
            seed=fit.seed,
            findings=fit.findings,
            predictor=fit.widest.bound(fit.sample),
            training=TrainingRecord.from_state(state, fit.outcome),
            built=fit.built,
            rebuild=lambda: fit,
        )
    assert isinstance(fit, HandWrittenFit)
    if "only_forecasts" in state:
        return fit
    if "columns" in state:
        sources = ColumnSources.from_state(state["columns"])
        recoded = decode_outcome(state["recoded_outcome"], fit.outcome)
        # Data that were handed back for another model's sake need not be this one's.
        is_own = (fit.inputs.sources, fit.recoded_outcome) == (sources, recoded)
    else:
        sources, recoded = _raw_sources(state), None
        is_own = fit.raw_frame is not None and set(sources.columns) <= set(fit.raw_frame.columns)
    if is_own or (isinstance(fit.inputs, FunctionInputs) and fit.inputs.needs_function):
        return fit
    return replace(
        fit,
        frame=None,
        raw_frame=None,
        match=None,
        function=None,
        saved_sources=sources,
        saved_outcome=recoded,
    )


def _raw_sources(state: State) -> ColumnSources:
    """From a file that names only the columns that the inputs held as they stand."""
    if state["sources"] is None:
        return ColumnSources(tuple(map(decode_value, state.get("rescaled", ()))))
    places, inputs = dict(map(decode_value, state["sources"])), defaultdict[Any, Any](tuple)
    for column, place in places.items():
        inputs[place] += (NumericRecoding(column),)
    return ColumnSources(tuple(places), {place: x for place, x in inputs.items() if place})
