"""What would become known, as inputs that pair with a choice's draws."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arguments import as_list
from workbench.core.arrays import Floats, Rng
from workbench.core.errors import WorkbenchError, listing, name_model
from workbench.core.labels import as_pandas
from workbench.core.parameters import suggest_names
from workbench.decision.choice.paired import PairedLosses
from workbench.decision.choice.reading import DrawLayout, stack_elements

_LEAST_SIGNS = 30  # So many agree by chance twice in a billion times.


def known_quantities(
    draws: PairedLosses, about: Any
) -> tuple[tuple[str, ...], list[tuple[slice, Floats]]]:
    """The names in ``about``, and its draws × inputs: by model, if the model would be known."""
    about = as_pandas(about)
    by_name = not isinstance(about, Mapping | pd.DataFrame)
    if not by_name:
        given = {str(name): values for name, values in about.items()}
    elif isinstance(about, str | list | tuple) and all(isinstance(x, str) for x in as_list(about)):
        given = {name: name for name in as_list(about)}
    else:
        given = {}
    if not given:
        raise WorkbenchError(
            "Say what would be known: {name: draws}, or a variable's name or a list of them."
        )
    if by_name and draws.layouts[0].posterior is None:
        raise WorkbenchError(
            f"This choice was made from draws, so it has no variable {listing(given)}. Give the "
            "draws, as in {name: draws}, or use wb.choose(fn, source)."
        )
    names, model_known = tuple(given), by_name and "model" in given
    if model_known:
        del given["model"]
    if len(draws.layouts) > 1 and not by_name and not all(map(callable, given.values())):
        raise WorkbenchError(
            "Each model of the average has its own draws. Name its variables, or give functions, "
            "as in {'gap': lambda posterior: posterior['a'] - posterior['b']}."
        )

    def read(layout: DrawLayout) -> pd.DataFrame:
        found = {}
        with name_model(layout.model):
            for name, values in given.items():
                if by_name and (values := _find(layout, name)) is None:
                    if not model_known or all(_find(x, name) is None for x in draws.layouts):
                        raise _no_variable(layout, name)
                    values = 0  # Once this model is known, it has nothing more to reveal.
                elif callable(values) and layout.posterior is not None:
                    values = layout.call(values)
                found[name] = values
            return _elements(layout, found, "The quantity")

    if not model_known:
        return names, [(slice(None), stack_elements(draws.layouts, read))]
    return names, [(p, read(x).to_numpy()) for p, x in zip(draws.parts, draws.layouts, strict=True)]


def study_summaries(draws: PairedLosses, simulate: Any, size: int, rng: Rng) -> Floats:
    """Draws × summaries, of one simulated study for each draw."""
    fitted = draws.layouts[0].posterior is not None
    if not (callable(simulate) or (fitted and isinstance(simulate, Mapping))):
        raise WorkbenchError(f"simulate must be a function of (n, rng), not {simulate!r}.")
    takes_posterior = isinstance(simulate, Mapping) or _needs_three_arguments(simulate)
    if takes_posterior and not fitted:
        raise WorkbenchError("This choice has no posterior, so simulate takes only (n, rng).")
    if len(draws.layouts) > 1 and not takes_posterior:
        raise WorkbenchError(
            "Each model of the average has its own draws. Write simulate(n, rng, posterior), "
            "which is called for each model."
        )

    def read(layout: DrawLayout) -> pd.DataFrame:
        with name_model(layout.model):
            found = layout.call(simulate, size, rng) if takes_posterior else simulate(size, rng)
            if isinstance(found, list | tuple) and len(found) < layout.size:
                found = dict(enumerate(found))
            if not isinstance(found, Mapping):
                found = {"simulate": found}
            by_draw = any(map(pd.api.types.is_list_like, found.values()))
            if layout.size > 1 and len(draws.layouts) == 1 and not by_draw:
                raise WorkbenchError(
                    f"At size {size:,}, simulate gave one study. Give one for each draw, as "
                    "rng.binomial(n, rate) does where rate holds the draws."
                )
            return _elements(layout, found, f"At size {size:,}, the summary from")

    return stack_elements(draws.layouts, read)


def require_separate_studies(one: Floats, other: Floats, parts: list[slice]) -> None:
    """Refuse noise that draws share: between two simulations, it moves them all the same way."""
    varied = np.ptp(one, axis=0) > 0  # A constant, such as a random design's size, does no harm.
    for signs in (np.sign(one[part] - other[part])[:, varied] for part in parts):
        if len(signs) >= _LEAST_SIGNS and (np.abs(signs.mean(axis=0)) == 1).any():
            raise WorkbenchError(
                "simulate gives all of a model's draws the same random number, so the study would "
                "seem to have no noise. Draw one for each: write rng.normal(effect, sd), not "
                "effect + rng.normal(0, sd), and give size= where effect is a plain number."
            )


def _needs_three_arguments(function: Any) -> bool:
    try:
        signature = inspect.signature(function)
        signature.bind(0, 0)
    except TypeError:
        return True
    return "posterior" in signature.parameters


def _find(layout: DrawLayout, name: str) -> Any:
    return layout.names.find(layout.posterior, name)


def _no_variable(layout: DrawLayout, name: str) -> WorkbenchError:
    return WorkbenchError(
        f"It has no variable {name!r}. {suggest_names(name, [(layout.names, layout.posterior)])} "
        "For a term that is 0 where it is left out, give a function, as in "
        "{'b': lambda posterior: posterior.get('b', 0)}."
    )


def _elements(layout: DrawLayout, given: Mapping[Any, Any], noun: str) -> pd.DataFrame:
    """Every element of the quantities, as a column with its own name."""
    columns: dict[str, pd.Series] = {}
    for name, values in given.items():
        frame = layout.read(values, f"{noun} {name!r}")
        single = frame.shape[1] == 1 and str(frame.columns[0]) == "0"
        columns |= {str(name) if single else f"{name}[{x}]": own for x, own in frame.items()}
    return pd.DataFrame(columns, index=range(layout.size), dtype=float)
