"""The No-U-Turn Sampler (Hoffman and Gelman, 2014) by nutpie, and what all samplers share.

nutpie samples on threads of its own, while Python goes on.
"""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import nutpie

from workbench.backends.pymc.density.weighted import ModelDensity
from workbench.backends.pymc.sampling import compilation
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing
from workbench.parallel.threads import available_cores, one_blas_thread

type Progress = Callable[[float], None]

# A low-rank mass matrix learns the posterior's correlations, which gives several times the
# effective draws. Past this many parameters (a judgement), warm-up is too short to learn them.
_MOST_LOW_RANK_DIM = 100
# Half-widths of the jitter: PyMC's own first, then less for a narrow support, then more.
_JITTERS = (1, 1, 1, 1, 0.1, 0.01, 1e-4, 2, 4, 8)
_NUTPIE_STAT_NAMES = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}


@dataclass(frozen=True)
class SamplerSettings:
    """A sampler's settings. ``draws`` and ``tune`` count the steps of each chain."""

    draws: int = 1000
    tune: int | None = None
    chains: int = 4
    target_accept: float | None = None
    sampler: Literal["nuts", "laplace"] = "nuts"


@dataclass(frozen=True, eq=False)
class Chains:
    """Draws of theta, chains × draws × dim, and the sampler's statistics for each."""

    theta: Floats
    stats: dict[str, Floats]


def starting_points(density: ModelDensity, weights: Floats, seed: int, count: int) -> Floats:
    """Random points around PyMC's initial point at which the density is finite."""
    graph, rng = density.graph, np.random.default_rng(seed)
    continuous, found = graph.mask_without(graph.discrete), np.empty((0, graph.dim))
    for jitter in _JITTERS:
        tried = graph.start + jitter * continuous * rng.uniform(-1, 1, (count, graph.dim))
        found = np.vstack([found, tried[np.isfinite(density.log_density(tried, weights))]])
        if len(found) >= count:
            break
    if len(found):
        return np.resize(found, (count, graph.dim))
    if names := [x.name for x in graph.inputs if np.isnan(graph.data_values[x]).any()]:
        raise WorkbenchError(f"The input {listing(names)} has NaN in it. Fill or drop those rows.")
    terms = graph.evaluate_named(graph.terms, graph.start[None])
    raise WorkbenchError(
        f"The density is zero wherever sampling could start, because of "
        f"{listing(name for name, term in terms.items() if not np.isfinite(term).all())}. Check "
        "that the data lie in the likelihood's support and hold no NaN, or set an initval."
    )


def run_nuts(
    density: ModelDensity, sampling: SamplerSettings, weights: Floats, seed: int, progress: Progress
) -> Chains:
    """Sample a density under some row weights.

    ``progress`` is called often with the share that is done, and may raise to stop the sampler.
    """
    starts = starting_points(density, weights, seed, 16 * sampling.chains)
    _check_gradient(density, weights, starts)
    options = {} if sampling.target_accept is None else {"target_accept": sampling.target_accept}
    # Under a horseshoe with strong signals, a low-rank warm-up can leave a chain stuck far out.
    low_rank = density.dim <= _MOST_LOW_RANK_DIM and not density.declarations.horseshoe
    done = 0.0

    def report(chains: list[Any]) -> None:
        nonlocal done
        done = sum(c.finished_draws for c in chains) / sum(c.total_draws for c in chains)

    # nutpie tries seeds until it finds a point with a finite gradient too.
    model = compilation.nutpie_model(density, weights, lambda key: starts[key % len(starts)].copy())
    lock = compilation.compile_density(density).lock
    with lock or nullcontext(), one_blas_thread():
        _check_compiled(model, density, weights, starts[: sampling.chains])
        sampler = nutpie.sample(
            model,
            draws=sampling.draws,
            tune=sampling.tune,
            chains=sampling.chains,
            cores=1 if lock else min(available_cores(), sampling.chains),
            seed=seed,
            save_warmup=False,
            progress_bar=False,
            progress_callback=report,
            blocking=False,
            adaptation="low_rank" if low_rank else "diag",
            **options,
        )
        trace = None
        try:
            while trace is None:
                progress(done)
                with suppress(TimeoutError):
                    trace = sampler.wait(timeout=0.1)
        except BaseException:
            sampler.cancel()
            raise
    stats = {ours: trace["sample_stats"][name].values for ours, name in _NUTPIE_STAT_NAMES.items()}
    return Chains(trace["posterior"]["theta"].values, stats)


def _check_gradient(density: ModelDensity, weights: Floats, starts: Floats) -> None:
    """Refuse a model whose gradient is not finite, or is zero, at every starting point.

    nutpie would give up without a cause, and leave threads that can crash Python's exit.
    """
    for start in starts:
        gradient = np.add(*density.gradients(start[None], weights))[0]
        if np.isfinite(gradient).all() and gradient.all():
            return
    spans = density.parameters.items()
    if broken := [name for name, span in spans if not np.isfinite(gradient[span]).all()]:
        raise WorkbenchError(
            f"The gradient in {listing(broken)} is NaN or infinite wherever sampling could start. "
            "Look for a root or logarithm of zero, or a branch that is invalid though unused."
        )
    raise WorkbenchError(
        f"Neither the prior nor the data bear on some of "
        f"{listing(name for name, span in spans if not gradient[span].all())}, so the posterior is "
        "improper. Give it a proper prior."
    )


def _check_compiled(model: Any, density: ModelDensity, weights: Floats, points: Floats) -> None:
    """The draws come from compiled code and the criteria from NumPy, so the two must agree."""
    gradients = np.add(*density.gradients(points, weights))
    expected = np.c_[density.log_density(points, weights), gradients]
    agreements = [
        np.allclose(compilation.evaluate_compiled(model, x), y, 1e-5, 1e-5 * (1 + abs(y[1:]).max()))
        for x, y in zip(points, expected, strict=True)
        if np.isfinite(y).all()
    ]
    if agreements and not any(agreements):
        raise WorkbenchError(
            "Its compiled log density or gradient differs from what its graph gives. Look for an "
            "input of length 1 that is meant to broadcast, and make it a scalar."
        )
