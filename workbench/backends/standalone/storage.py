"""A predictor and its outcome as JSON and arrays, and back again."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from workbench.backends.standalone.likelihoods import LIKELIHOODS, InvalidRows
from workbench.backends.standalone.new_groups import IndexForm, LatentForm, draw_by_program
from workbench.backends.standalone.predictor import BoundPredictor, RowsToPredict
from workbench.core.arrays import Floats
from workbench.core.censoring import Censoring
from workbench.core.checksums import checksum
from workbench.core.outcome import Outcome
from workbench.core.state import (
    Archive,
    State,
    check_type,
    decode_findings,
    decode_value,
    encode_findings,
    encode_value,
    escape_name,
)
from workbench.programs.storage import STEPS, VERSION, ProgramStore

ALL_STEPS = STEPS | LIKELIHOODS | {"draw_by_program": draw_by_program}
_TOLERANCE = 1e-7  # A judgement: far above what another processor's rounding changes.


def has_program(fit: State) -> bool:
    """Whether a saved fit holds a program that this release can run."""
    return "program" in fit and fit["program"]["version"] <= VERSION


def program_store(archive: Archive, name: str) -> ProgramStore:
    """The store of one model's programs."""
    return ProgramStore(archive, f"models/{escape_name(name)}/program", ALL_STEPS)


def arrays_of(name: str, archive: Archive) -> Archive:
    """One model's part of a file's arrays."""
    paths = [x for x in archive.arrays if x.startswith(f"models/{escape_name(name)}/")]
    return Archive({x: archive.arrays[x] for x in paths}, {x: archive.dims[x] for x in paths})


def predictor_state(own: BoundPredictor, row: Mapping[str, Floats], store: ProgramStore) -> State:
    """``row`` has some made-up inputs, on which the predictor is checked when it is read."""
    lookups, encode = list(own.lookups), store.encode
    return {
        "axes": dict(own.axes),
        "lookups": [[x.names, x.size, x.allows_new, encode(own.lookups[x])] for x in lookups],
        "latents": [
            {
                "form": [x.name, x.axis, x.shape, x.dtype],
                "lookup": x.lookup and lookups.index(x.lookup),
                "sampler": encode(sampler),
                "findings": encode_findings(own.latent_findings(x)),
            }
            for x, sampler in own.latents.items()
        ],
        "parameters": encode(own.parameters),
        "distribution": encode(own.distribution),
        "draws": own.draws,
        "efficiency": own.r_eff,
        "first_draw": encode(own.first_draw),
        "check": {"row": encode(list(row.items())), "checksums": _checksums(own, row)},
    }


def read_predictor(state: State, store: ProgramStore) -> BoundPredictor:
    """The reverse of ``predictor_state``. Raises ValueError unless it computes what it did."""
    decode, latents, findings = store.decode, {}, {}
    lookups = {
        IndexForm(tuple(names), check_type(int, size), allows_new): decode(program)
        for names, size, allows_new, program in state["lookups"]
    }
    for own in state["latents"]:
        lookup = None if own["lookup"] is None else list(lookups)[own["lookup"]]
        name, axis, shape, dtype = decode(own["form"])
        latent = LatentForm(name, axis, shape, dtype, lookup)
        latents[latent], findings[latent] = decode(own["sampler"]), decode_findings(own["findings"])
    predictor = BoundPredictor(
        axes=state["axes"],
        lookups=lookups,
        latents=latents,
        latent_findings=findings.__getitem__,
        parameters=decode(state["parameters"]),
        distribution=decode(state["distribution"]),
        draws=check_type(int, state["draws"]),
        r_eff=float(state["efficiency"]),
        first_draw=check_type(np.ndarray, decode(state["first_draw"])),
    )
    saved = np.array(state["check"]["checksums"], float)
    now = np.array(_checksums(predictor, dict(decode(state["check"]["row"]))))
    agrees = saved.shape == now.shape and np.allclose(saved, now, 0, _TOLERANCE * saved[:, 1:])
    if not (agrees and 0 < predictor.r_eff < np.inf):
        raise ValueError("its program doesn't compute what it did when it was saved")
    return predictor


def _checksums(predictor: BoundPredictor, row: Mapping[str, Floats]) -> list[list[float]]:
    """Of one row's groups and parameters. NumPy may change its random draws, so latents are 1."""
    rows = RowsToPredict(predictor, row, pd.RangeIndex(1), 0)
    latents = map(np.ones_like, rows.draw_new_groups())
    parameters = predictor.parameters.at_each_point(*latents, *rows.fixed(np.arange(1)))
    with suppress(InvalidRows):  # The row is made up.
        predictor.distribution(parameters, (predictor.draws, 1)).map_parameters(np.asarray)
    each = (np.broadcast_to(x, (predictor.draws, *x.shape[1:])) for x in parameters)
    return [checksum(x) for x in (*rows.groups.values(), *each)]


def outcome_state(outcome: Outcome) -> State:
    """What an outcome is, with none of its rows."""
    state: State = {
        "name": outcome.name,
        "measure": outcome.measure,
        "classes": encode_value(outcome.classes),
    }
    if (own := outcome.censoring) is not None:
        status = tuple((name, tuple(sides.items())) for name, sides in own.status_columns.items())
        columns = status, tuple(own.limit_columns.items()), own.outcome_column
        state["censoring"] = encode_value((own.known_beforehand, *columns, own.follow_up))
    return state


def read_outcome(state: State) -> Outcome:
    """The reverse of ``outcome_state``."""
    censoring, none = None, np.empty(0)
    if "censoring" in state:
        beforehand, status, limits, column, follow_up = decode_value(state["censoring"])
        columns = {name: dict(sides) for name, sides in status}, dict(limits), column
        censoring = Censoring(none, none, beforehand, *columns, follow_up=follow_up)
    measure, classes = tuple(state["measure"]), decode_value(state["classes"])
    rows = none.astype(int), pd.RangeIndex(0), False
    return Outcome(check_type(str, state["name"]), *rows, measure, classes, censoring=censoring)
