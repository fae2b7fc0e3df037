"""A fitted model as a few facts and a table of its parameters."""

from collections import defaultdict

import pandas as pd

from workbench.core.errors import plural
from workbench.core.model import Adapter, HasDescription, HasDraws
from workbench.core.parameters import ParameterNames
from workbench.display.result import View
from workbench.display.tables import Table

# Judgements: a screenful, and enough of a long variable to show what it is like.
_MOST_ROWS, _LEAST_ROWS = 40, 6
_PLACES = {"ess": 0, "rhat": 3}


def fit_view(model: Adapter) -> View:
    """What ``print(fit)`` shows. The fit of a saved policy has no rows to count."""
    rows, title = len(model.outcome.index), f"Fit {model.name!r}"
    facts = f"{plural(rows, 'row') if rows else 'A model'} of {model.outcome.name!r}"
    if not isinstance(model, HasDraws):
        about = model.describe().paragraphs if isinstance(model, HasDescription) else ()
        return View(title, [f"{facts}. It {model.limitation}", *about])
    chains, draws, _ = model.sample.chains.shape
    sample = f"{facts}; {plural(chains, 'chain')} of {draws:,} draws."
    summary, names = model.remember("summary", model.summarise), model.parameter_names()
    return View(title, [sample, *_parameter_parts(summary, names)])


def _parameter_parts(summary: pd.DataFrame, names: ParameterNames) -> list[str | Table]:
    """The table of the parameters that a reader wants, and an account of all the others."""
    rows = summary[~summary.index.duplicated()]
    wanted = {name: x.label for name, x in names.shown.items() if x.label in rows.index}
    table = rows.loc[list(wanted.values())].set_axis(list(wanted))
    kept, cuts = _shorten(table, names)
    printed = Table(table.loc[kept], places=_PLACES, most=len(kept))
    if (hidden := summary.drop(index=[wanted[name] for name in kept])).empty:
        return [printed]
    order = "Those shown lie the most sds from 0. " if cuts else ""
    if others := len(summary) - len(wanted):
        cuts.append(_describe_others(others, names))
    note = (
        f"Not shown: {'; '.join(cuts)}. {order}The rest are in fit.table and fit.idata, with R-hat "
        f"at most {hidden['rhat'].max():.3f} and ESS at least {hidden['ess'].min():,.0f}."
    )
    return [printed, note]


def _describe_others(count: int, names: ParameterNames) -> str:
    """The parameters that no reader wants, such as '77 sampling parameters and group effects'."""
    shown = set(names.shown.values())
    terms = [term for element, term in names.term_of.items() if element not in shown]
    kinds = dict.fromkeys("group effects" if term.by else "basis coefficients" for term in terms)
    *first, last = plural(count, "sampling parameter"), *kinds
    return f"{', '.join(first)} and {last}" if first else last


def _shorten(table: pd.DataFrame, names: ParameterNames) -> tuple[list[str], list[str]]:
    """The rows to print, and how many each long variable loses. Short ones lose none."""
    blocks = defaultdict[str, list[str]](list)
    for name in table.index:
        term = names.term_of.get(element := names.shown[name])
        is_slope = term is not None and term.variables and not (term.by or term.part)
        blocks["coefficients" if is_slope else f"elements of {element.variable!r}"].append(name)
    sizes, most = [len(block) for block in blocks.values()], _MOST_ROWS
    while most > _LEAST_ROWS and sum(min(size, most) for size in sizes) > _MOST_ROWS:
        most -= 1
    distance, dropped, cuts = (table["mean"] / table["sd"]).abs().fillna(0), set[str](), []
    for noun, block in blocks.items():
        if len(block) > most:
            dropped |= set(block) - set(distance[block].nlargest(most).index)
            cuts.append(f"{len(block) - most:,} of the {len(block):,} {noun}")
    return [name for name in table.index if name not in dropped], cuts
