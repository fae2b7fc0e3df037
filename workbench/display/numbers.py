"""Numbers as text, rounded to the digits that their error supports."""

import math


def decimal_places(error: float) -> int | None:
    """The decimal places that show two digits of an error, if it is finite and positive."""
    if not math.isfinite(error) or error <= 0:
        return None
    return max(0, 1 - math.floor(math.log10(error)))


def format_number(value: float, places: int | None = None) -> str:
    """Format a value to some decimal places, or else to four significant digits."""
    if math.isnan(value):
        return "–"
    if places is not None and places <= 8 and abs(value) < 1e15:
        return f"{value:z.{places}f}"
    return f"{value:z.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:z.4g}"


def format_estimate(value: float, error: float) -> str:
    """Format a value and its error, both rounded to suit the error: '-1952.2 ± 1.6'."""
    places = decimal_places(error)
    if math.isnan(error) or math.isnan(value):
        return format_number(value)
    return f"{format_number(value, places)} ± {format_number(error, places)}"


def format_interval(limits: tuple[float, float], error: float) -> str:
    """Format an interval's limits, rounded to suit the estimate's error: '-1.5 to 17.2'."""
    return " to ".join(format_number(limit, decimal_places(error)) for limit in limits)
