"""Write down how a hand-written model reads new rows, where that needs none of its code."""

from collections.abc import Collection, Hashable, Iterator
from itertools import compress

import numpy as np
import pandas as pd

from workbench.backends.pymc.predict.model_inputs import ModelInputs
from workbench.backends.pymc.predict.predictor import Predictor
from workbench.backends.standalone.inputs import SavedInputs
from workbench.core.checksums import even_sequence
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError, listing
from workbench.predictive.new_rows import with_index_levels
from workbench.predictive.recodings import LabelRecoding
from workbench.programs.storage import NotStorable

_PROBED_ROWS = 40  # A ceiling on time.
_FOR_NEW_GROUPS = "For new groups, hand the model back, as in wb.load(path, models={name: model})."


def with_new_groups(
    inputs: ModelInputs, sample: PosteriorSample
) -> tuple[Predictor, dict[str, str]]:
    """The predictor that takes new groups of every index that it can, and why not of the others."""
    found, allowed, refusals = inputs.predictor((), ()), set[str](), {}
    for name in sorted(found.indexes):
        try:
            wider = inputs.predictor(allowed | {name}, ())
            wider.check_storable(sample)
            if wider.requirements.inputs.keys() != found.requirements.inputs.keys():
                raise NotStorable("a new group needs further inputs")
            found, allowed = wider, allowed | {name}
        except WorkbenchError as error:
            refusals[name] = str(error)
        except NotStorable as error:
            refusals[name] = f"It was loaded without its code, and {error}. {_FOR_NEW_GROUPS}"
    return found, refusals


def saved_inputs(inputs: ModelInputs, declared: Collection[str]) -> SavedInputs:
    """Raises ``NotStorable`` if the model's function does what the recodings don't."""
    needed = inputs.widest.requirements.inputs
    if untraced := inputs.made_by_code():
        raise NotStorable(inputs.reword(f"its function works out the input {listing(untraced)}"))
    arrays = [name for name, x in needed.items() if x.is_array]
    quoted = [*map(repr, arrays), *(repr(x) for name, _, x in inputs.ranges if name in arrays)]
    saved = SavedInputs(
        sources=inputs.true_sources(),
        forms={name: x.form for name, x in needed.items() if not x.is_constant},
        arrays=[name for name in arrays if not needed[name].is_constant],
        constants={name: x.values[:1] for name, x in needed.items() if x.is_constant},
        indexes=inputs.indexes,
        ranges=inputs.ranges,
        keys=inputs.names,
        declared=declared,
        wording={name: inputs.reword(name) for name in quoted},
    )
    if inputs.calls_function and saved.sources.used:
        assert inputs.raw_frame is not None
        rows = with_index_levels(inputs.raw_frame).dropna(subset=list(saved.sources.used))
        rows = rows.iloc[:: -(-len(rows) // _PROBED_ROWS)].reset_index(drop=True)
        _check_missing_values(inputs, list(saved.sources.used), rows)
        if saved.arrays:
            _check_other_values(inputs, saved, pd.concat(_moved(saved, rows), ignore_index=True))
    return saved


def _check_missing_values(inputs: ModelInputs, used: list[Hashable], rows: pd.DataFrame) -> None:
    """A policy may abstain on a missing input, so the function must refuse each one too."""
    gaps = rows.iloc[[0] * len(used)].reset_index(drop=True)
    gaps[used] = gaps[used].mask(np.eye(len(used), dtype=bool))
    try:
        inputs.read(gaps, gaps, ())
        filled = used
    except WorkbenchError as error:
        filled = [name for name in used if name not in error.missing]
    if filled:
        raise NotStorable(f"its function may fill in missing values of {listing(filled)}")


def _check_other_values(inputs: ModelInputs, saved: SavedInputs, rows: pd.DataFrame) -> None:
    """The function and the recodings must agree away from the training rows too, as past a cap."""
    try:
        found, wanted = (
            saved.read(rows, rows, inputs.widest.indexes, ()),
            inputs.read(rows, rows, ()),
        )
    except WorkbenchError:
        raise NotStorable("its function can't be tried beyond the training rows") from None
    for name, x in wanted[1].items():
        if not np.allclose(found[name], x, 1e-6, 1e-6 * np.abs(x[: len(x) // 4]).max()):
            cause = f"beyond the training rows, only its function can work out {name!r}"
            raise NotStorable(inputs.reword(cause))


def _moved(saved: SavedInputs, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The rows, and then with each quantity raised, lowered and shrunk by ever larger steps.

    Columns that seem unused move too, since the function may read them only far out.
    """
    yield rows
    known = [(name, x) for (name, _), found in saved.sources.inputs.items() for x in found]
    indexes = set[str]().union(*saved.indexes.values())
    is_label = (isinstance(x, LabelRecoding) or name in indexes for name, x in known)
    labels = {x.column for _, x in compress(known, is_label)}
    sizes = 10 ** (2 - 4 * even_sequence(len(rows)))
    for way in (1, -1, 0):
        moved = rows.copy()
        for name, column in rows.select_dtypes(["number", "datetime", "datetimetz"]).items():
            if name in labels:
                continue
            if column.dtype.kind in "mM":
                new = column + (column.max() - column.min()) * pd.Series(way * sizes.clip(0, 3))
            else:
                reach = float(column.max() - column.min()) or 1
                new = column + way * sizes * reach if way else column * sizes / 100
                new = new.round() if column.dtype.kind in "iu" else new
            scales = [np.isfinite(x(new)) for _, x in known if x.column == name]
            moved[name] = new.where(np.all([new.notna(), *scales], axis=0), column)
        yield moved
