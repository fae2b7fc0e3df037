"""Warn where forward cross-validation scores a spline whose knots were placed by the future."""

import numpy as np

from workbench.core.arrays import Ints
from workbench.core.errors import listing
from workbench.core.findings import Finding, Findings
from workbench.core.model import Adapter, HasDraws

_SPLINES = ("s(", "bs(", "ns(", "cr(")
_BEYOND = 0.25  # A judgement: an input with no trend seldom sets a record in so many later rows.


def spline_findings(model: Adapter, time_of: Ints | None) -> Findings:
    """``time_of`` has each row's place in time, or is None if the future isn't scored."""
    if time_of is None or model.data is None or not isinstance(model, HasDraws):
        return ()
    variables = {x for term in model.parameter_names().terms or () for x in term.variables}
    late, trending = time_of > np.median(time_of), []
    for spline in (x for x in variables if x.label.startswith(_SPLINES)):
        columns = model.data.filter(spline.inputs).select_dtypes("number")
        before, after = columns[~late], columns[late]
        if (((after < before.min()) | (after > before.max())).mean() > _BEYOND).any():
            trending.append(spline.label)
    message = (
        f"The input of {listing(sorted(trending))} moves on with time. Refits keep the knots of "
        "all the rows, while a fit to the past goes on in a straight line, so real forecasts may "
        "score far worse. Use a straight trend, or a model of the series."
    )
    return (Finding("spline-in-time", "warning", message, model.name),) * bool(trending)
