"""Check that the recodings in a policy's file can stand in for the model's function."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from workbench.backends.columns.inference import spread_rows
from workbench.backends.pymc.rebuild.inputs import FunctionInputs
from workbench.backends.pymc.rebuild.table import are_gaps
from workbench.backends.standalone.inputs import SavedInputs
from workbench.core.checksums import even_sequence
from workbench.core.errors import WorkbenchError, listing
from workbench.core.seeds import rng_for
from workbench.predictive.recodings import LabelRecoding
from workbench.programs.storage import NotStorable

_PROBED_ROWS = 40  # A ceiling on time.
_MOST_NUMBERED_LABELS = 12  # A judgement: months are labels, and ages are quantities.


def check_recodings(inputs: FunctionInputs, saved: SavedInputs) -> None:
    """Raise ``NotStorable`` if the function does anything that the recodings don't."""
    table, used = inputs.trials.function.table, list(saved.sources.used)
    for name in [*inputs.made_by_code(), *_tables_of_quantities(saved, table.rows)]:
        # To trace a matrix would take calls of the function for each of its columns.
        read = () if saved.forms[name].shape else inputs.columns_read(name)
        raise NotStorable(f"its function works out an input from {listing(read) or 'the rows'}")
    rows = table.rows[table.kept]
    # A gap in any other column is refused before the function sees it.
    gappy = [name for name in used if are_gaps(rows[name]).any()]
    rows = rows.dropna(subset=used)
    rows = rows.iloc[spread_rows(len(rows), _PROBED_ROWS)].reset_index(drop=True)
    if gappy:
        _check_missing_values(inputs, gappy, rows)
    # The fit itself reads a pm.Data by its recoding.
    arrays = {name: x for name, x in saved.forms.items() if x.is_array}
    if arrays or saved.constants:
        moved = pd.concat(_moved(saved, rows), ignore_index=True)
        _check_other_values(inputs, replace(saved, forms=arrays), moved)


def _tables_of_quantities(saved: SavedInputs, rows: pd.DataFrame) -> Iterator[str]:
    """The inputs known only at each training value of a quantity, as ``age > 65`` is."""
    for (name, _), found in saved.sources.inputs.items():
        for x in (x for x in found if isinstance(x, LabelRecoding)):
            is_group = name in saved.indexes.get(x.column, ())
            is_group &= len(set(x.codes.values())) == len(x.codes)
            is_quantity = rows[x.column].dtype.kind in "iufmM" and not is_group
            if is_quantity and len(x.codes) > _MOST_NUMBERED_LABELS:
                yield name


def _check_missing_values(inputs: FunctionInputs, used: list[Hashable], rows: pd.DataFrame) -> None:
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


def _check_other_values(inputs: FunctionInputs, saved: SavedInputs, rows: pd.DataFrame) -> None:
    """The function and the recodings must agree away from the training rows too, as past a cap."""
    try:
        recoded = saved.read(rows, rows, inputs.widest.indexes, ())
        made = inputs.encode_once(rows, recoded)
    except WorkbenchError:
        raise NotStorable("its function can't be tried beyond the training rows") from None
    for name, x in recoded.items():
        # The fit too leaves the rows that the function drops to the recodings.
        x, old = x.reshape(len(x), -1)[made.kept], inputs.trials.function.fitted_arrays[name]
        slack = 1e-6 * np.abs(old).max(axis=0, initial=0, where=np.isfinite(old))
        if name not in made.arrays or not np.allclose(x, made.arrays[name][made.kept], 1e-6, slack):
            what = saved.reword(repr(name)) if name in saved.forms else "one of its arrays"
            raise NotStorable(f"beyond the training rows, only its function can work out {what}")


def _moved(saved: SavedInputs, rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The rows, each column shuffled, and each quantity raised, lowered and shrunk ever further.

    Columns that seem unused move too, since the function may read them only far out.
    """
    yield rows
    rng = rng_for(0, "shuffle")
    yield pd.DataFrame({name: x.array[rng.permutation(len(x))] for name, x in rows.items()})
    known = [x for found in saved.sources.inputs.values() for x in found]
    labels = {*saved.indexes, *(x.column for x in known if isinstance(x, LabelRecoding))}
    sizes = 10 ** (2 - 4 * even_sequence(len(rows)))
    quantities = [x for x in rows if rows[x].dtype.kind in "iufmM" and x not in labels]
    for way in (1, -1, 0):
        moved = rows.copy()
        for name, column in rows[quantities].items():
            if column.dtype.kind in "mM":
                new = column + (column.max() - column.min()) * pd.Series(way * sizes.clip(0, 3))
            else:
                reach = float(column.max()) - float(column.min()) or 1
                new = column + way * sizes * reach if way else column * sizes / 100
                new = new.round() if column.dtype.kind in "iu" else new
            scales = [np.isfinite(x(new)) for x in known if x.column == name]
            moved[name] = new.where(np.all([new.notna(), *scales], axis=0), column)
        yield moved
