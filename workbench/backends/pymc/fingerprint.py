"""Fingerprints: a few numbers from what a model computes, which tell if it is the same model.

They don't depend on how PyMC writes or transforms the model, and they hold none of its rows. Saved
files keep them, so the way they are worked out belongs to the file format.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.graph.batched_function import BatchedFunction
from workbench.backends.pymc.graph.elementwise import to_double
from workbench.backends.pymc.graph.model_graph import ModelGraph
from workbench.core.arrays import Floats
from workbench.core.checksums import Checksums, checksum, even_sequence
from workbench.core.errors import WorkbenchError
from workbench.distributions.conditional import NumericDistribution
from workbench.parallel.graph_lock import GRAPH_LOCK

_POINTS = 5  # Fixed by the file format.
_BOUNDS = "beyond:the bounds of the outcome's support"
# Older files have this in its place, from bounds that were guessed otherwise.
_OLD_BOUNDS = "beyond:the bounds of the outcome"
_PHRASES = {
    "prior": "the prior of {!r}",
    "deterministic": "the deterministic {!r}",
    "observed": "the observed values of {!r}",
    "input": "the values of the input {!r}",
    "columns": "the column labels of the input {!r}",
    "likelihood": "the likelihood of {}",
    "beyond": "{}",
    "transform": "the bounds or transform of {!r}",
}
# Judgements, relative to the norm: data are copied exactly, and far tails round the most.
_TOLERANCES = {"observed": 1e-10, "input": 1e-10, "columns": 1e-10, "beyond": 1e-5}


def fingerprint_draws(theta: Floats) -> Floats:
    """The few evenly spaced draws at which a fingerprint is taken."""
    return theta[np.arange(_POINTS) * (len(theta) - 1) // (_POINTS - 1)]


def parameter_checksums(density: ModelDensity, points: Floats) -> Checksums:
    """The fingerprint of each prior, without its Jacobian, and each deterministic."""
    graph = density.graph
    with GRAPH_LOCK:
        terms = graph.log_density_terms(jacobian=False)
        priors = [*graph.latents, *sorted(density.likelihood.prior_potentials)]
        outputs = {f"prior:{name}": terms[name].sum() for name in priors}
    outputs |= {f"deterministic:{name}": x for name, x in graph.deterministics.items()}
    return dict(zip(outputs, _checksums(graph, list(outputs.values()), points, {}), strict=True))


def likelihood_checksums(density: ModelDensity, points: Floats) -> Checksums:
    """The fingerprint of the likelihood: of its rows, and of its other terms."""
    rows, rest = _checksums(density.graph, _likelihood_graphs(density), points, {})
    return {"likelihood:the rows": rows, "likelihood:the other observations": rest}


def data_checksums(graph: ModelGraph) -> Checksums:
    """The fingerprint of the observations, and of the inputs under their names."""
    found = {
        f"observed:{name}": checksum(graph.data_values[y]) for name, y in graph.observed.items()
    }
    for x in graph.inputs:
        found[f"input:{x.name}"] = checksum(graph.data_values[x])
        if labels := graph.column_labels(x.name):
            found[f"columns:{x.name}"] = checksum([*map(ord, "\n".join(map(str, labels)))])
    return found


def extrapolation_checksums(density: ModelDensity, points: Floats) -> Checksums:
    """The fingerprint of the likelihood far from the training rows.

    New rows may lie there, so two models that differ only past a cap, say, are not the same.
    """
    graph, outputs, found = density.graph, _likelihood_graphs(density), {}
    moving = {
        "outcomes": list(graph.observed.values()),
        "inputs": [x for x in graph.inputs if x.dtype.startswith("float")],
        "whole inputs": [x for x in graph.inputs if "int" in x.dtype],
    }
    for what, variables in moving.items():
        for way, sign in (("higher", 1), ("lower", -1)) if variables else ():
            moved = {x: _shift(graph.data_values[x], sign) for x in variables}
            key = f"beyond:the likelihood of {way} {what} than in training"
            found[key] = [0.0, 0.0]
            with suppress(Exception):  # An index has left its table, or the user's code objects.
                found[key] = np.sum(_checksums(graph, outputs, points, moved), axis=0).tolist()
    return found | {_BOUNDS: checksum(_outcome_bounds(density, points))}


def differing_keys(saved: Mapping[str, Sequence[float]], now: Checksums) -> list[str]:
    """The keys at which two fingerprints differ. An added deterministic doesn't count."""
    if _OLD_BOUNDS in saved:
        saved = {key: x for key, x in saved.items() if key != _OLD_BOUNDS}
        now = {key: x for key, x in now.items() if key != _BOUNDS}
    added = [key for key in now if key not in saved and not key.startswith("deterministic:")]
    changed = [k for k in saved if k not in now or not _checksums_agree(k, saved[k], now[k])]
    return changed + added


def describe_keys(keys: Sequence[str]) -> str:
    """The differing keys of a fingerprint, as a phrase for a message."""
    phrases = [_PHRASES[kind].format(name) for kind, name in (key.split(":", 1) for key in keys)]
    return "; ".join(phrases[:4]) + "; and more" * (len(phrases) > 4)


def _checksums_agree(key: str, saved: Sequence[float], now: Sequence[float]) -> bool:
    kind = key.split(":")[0]
    # Data may be in tiny units, but a logarithm near 0 is a difference of larger terms.
    size = now[1] + (kind in ("prior", "likelihood", "beyond"))
    return bool(np.allclose(saved, now, 0, _TOLERANCES.get(kind, 1e-7) * size))


def _outcome_bounds(density: ModelDensity, points: Floats) -> Any:
    if any(target.y.ndim > 1 for target in density.likelihood.targets):
        return []  # Fixed by the file format.
    rows = np.arange(density.rows)
    with suppress(WorkbenchError):  # It makes no predictions.
        if isinstance(dist := density.dist(points, rows), NumericDistribution):
            ends = np.array([np.broadcast_to(x, (len(points), len(rows))) for x in dist.bounds()])
            return np.where(np.isfinite(ends), ends, 0)
    return []


def _likelihood_graphs(density: ModelDensity) -> list[Any]:
    with GRAPH_LOCK:
        return density.likelihood.saved_terms()


def _checksums(
    graph: ModelGraph, outputs: list[Any], points: Floats, moved: dict[Any, Floats]
) -> list[list[float]]:
    """The checksum of each graph's values at the points, with some data ``moved``."""
    values = BatchedFunction(graph.values, [], outputs, graph.data_values | moved)(
        *graph.split(points)
    )
    return [checksum(np.broadcast_to(x, (len(points), *x.shape[1:]))) for x in values]


def _shift(values: Floats, sign: int) -> Floats:
    """Each value moved by 0.01 to 100 times the largest."""
    reach = np.abs(values[np.isfinite(values)].astype(float)).max(initial=0) or 1.0
    steps = reach * 10 ** (2 - 4 * even_sequence(values.size).reshape(values.shape))
    return np.asarray(values + sign * steps).astype(to_double(str(values.dtype)))
