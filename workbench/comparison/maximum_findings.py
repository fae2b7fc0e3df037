"""What a likelihood with no regular maximum means for AIC and BIC, and what to do about it."""

from collections.abc import Iterator

from workbench.core.errors import listing
from workbench.core.findings import Finding
from workbench.numerics.optimisation import Optimum

_USE_ANOTHER = "LOO and the evidence still hold, as the prior keeps them well defined."
_ADVICE = {
    "separation": "The model fits best in that limit, so try the simpler form that it tends to.",
    "ridge": "Some inputs may be nearly collinear, or some parameters redundant: drop one.",
    "unbounded": "Some rows can be fitted exactly, by a spread of zero.",
}
_SEPARATION = "That is separation: the inputs predict some rows' outcomes perfectly."


def has_criteria(best: Optimum) -> bool:
    """Whether the maximum has a value, and parameters that can be counted."""
    is_counted = best.problem == "ridge" and best.redundant > 0
    return is_counted or best.problem in (None, "kink", "boundary")


def maximum_findings(best: Optimum, discrete: bool) -> Iterator[Finding]:
    """Notes on an irregular maximum. ``discrete`` says whether the outcome is a class or count."""
    if not has_criteria(best):
        separated = discrete and best.problem == "separation"
        advice = _SEPARATION if separated else _ADVICE.get(str(best.problem), "")
        cause = f"AIC and BIC need a single maximum of the likelihood, but {best.reason}."
        yield Finding("no-maximum", "note", " ".join(filter(None, [cause, advice, _USE_ANOTHER])))
        return
    if best.redundant:
        message = (
            f"The data don't identify all of {listing(best.aliased)}, as when inputs are collinear "
            f"or a cell is empty. AIC and BIC leave {best.redundant} of these out of their count, "
            "and only the prior settles the separate estimates."
        )
        yield Finding("redundant-parameters", "note", message)
    if best.problem == "boundary":
        message = (
            f"The likelihood has no inner maximum: {best.reason}. AIC and BIC use its limit "
            "there, and may overcharge for that parameter. Try the model without it."
        )
        yield Finding("maximum-at-boundary", "note", message)
