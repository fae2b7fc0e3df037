"""A study in a file: its fits, training rows, settings and failures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from workbench.backends.loading import SavedFits, rows_as_fitted, supplied_models
from workbench.core.errors import WorkbenchError, listing
from workbench.core.findings import Finding, Findings, gather
from workbench.core.model import Adapter, StorableWithRows, require
from workbench.core.state import Archive, State, decode_findings, encode_findings
from workbench.io.archive import FileName, check_path, write
from workbench.io.frames import frame_state, restore_frame, split_storable
from workbench.parallel.settings import RunSettings


@dataclass(frozen=True, eq=False)
class StudyRecord:
    """All that a study consists of. ``failures`` says why any model has no fit."""

    models: Mapping[str, Adapter]
    failures: Findings
    findings: Findings
    settings: RunSettings
    data: Any


def write_study(path: FileName, study: StudyRecord) -> None:
    """Save a study, with its data if they are a data frame."""
    file, archive, rows, notes = check_path(path), Archive(), None, []
    models = {
        name: require(model, StorableWithRows, "file") for name, model in study.models.items()
    }
    if isinstance(study.data, pd.DataFrame):
        frame, left_out = split_storable(study.data)
        rows = frame_state(frame, archive)
        for name, model in models.items():
            if needed := [c for c in model.stored_columns(study.data) if c in left_out]:
                raise WorkbenchError(
                    f"Model {name!r} reads the column {listing(needed)}, whose Python objects a "
                    "file can't hold. Turn them into text or numbers, and fit again."
                )
        if left_out:
            message = (
                f"The file lacks the training data's column {listing(left_out)}, whose Python "
                "objects it can't hold. If a model reads it, hand the rows back with data=."
            )
            notes.append(Finding("column-not-saved", "note", message))
    state = {
        "seed": study.settings.seed,
        "progress": bool(study.settings.progress),
        "rows": rows,
        "findings": encode_findings([*study.findings, *notes]),
        "failures": encode_findings(study.failures),
        "fits": [
            model.study_state(archive, with_rows=rows is not None) for model in models.values()
        ],
    }
    write(file, "study", state, archive)


def read_study(manifest: State, archive: Archive, models: Any, data: Any) -> StudyRecord:
    """The saved study. ``models`` and ``data`` are as for ``wb.load``."""
    state = manifest["content"]
    failures, names = decode_findings(state["failures"]), [own["name"] for own in state["fits"]]
    rows = None if state["rows"] is None else restore_frame(state["rows"], archive)
    supplied = supplied_models(models, state["fits"], has_data=rows is not None)
    if not names:
        raise ValueError("it lists no models")
    if unknown := [name for name in supplied if name not in names + [f.model for f in failures]]:
        raise WorkbenchError(f"It has no model {listing(unknown)}; it has {listing(names, 20)}.")
    data = rows_as_fitted(data, state["fits"])
    if rows is not None:
        data = rows if data is None else _check_same_rows(data, rows).set_axis(rows.index)
    loader = SavedFits(archive, manifest["versions"], supplied, rows, data)
    fits = {own["name"]: loader.load(own) for own in state["fits"]}
    findings = gather(decode_findings(state["findings"]), *(fit.findings for fit in fits.values()))
    settings = RunSettings(state["seed"], None, bool(state["progress"]))
    return StudyRecord(fits, failures, findings, settings, data)


def _check_same_rows(given: Any, stored: pd.DataFrame) -> pd.DataFrame:
    """Spare columns and other dtypes are fine, as when the rows are read from a CSV again."""
    cure = "Leave data= out: the study holds its training rows."
    if not isinstance(given, pd.DataFrame) or len(given) != len(stored):
        raise WorkbenchError(f"data is not the study's {len(stored):,} training rows. {cure}")
    for name in stored.columns.drop_duplicates(keep=False):
        column = stored[name]
        try:
            pd.testing.assert_series_equal(
                given[name].astype(column.dtype) if column.dtype.kind in "Mm" else given[name],
                column,
                check_dtype=False,
                check_categorical=False,
                check_index=False,
                rtol=1e-12,
                atol=0,
            )
        except (AssertionError, KeyError, TypeError, ValueError):
            raise WorkbenchError(
                f"The column {name!r} of data is not that of the training rows. {cure}"
            ) from None
    return given
