"""Simulate a model's paths, and give the outcome's distribution at each step of them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from workbench.backends.pymc.graph.op_types import family
from workbench.backends.pymc.prepared import PreparedModel
from workbench.backends.pymc.series.catalogue_columns import CatalogueColumns
from workbench.backends.pymc.series.hand_written_columns import HandWrittenColumns
from workbench.backends.pymc.series.processes import Noise, Processes, ProcessPaths
from workbench.backends.pymc.series.step_graph import Reads, StepSelector, has_series
from workbench.backends.pymc.series.step_program import IndexProgram, StepProgram
from workbench.backends.pymc.series.step_rows import StepRows
from workbench.backends.standalone.likelihoods import InvalidRows
from workbench.core.arrays import Floats, Ints
from workbench.core.errors import WorkbenchError, listing, plural
from workbench.core.seeds import rng_for
from workbench.distributions.conditional import Conditional
from workbench.parallel.graph_lock import GRAPH_LOCK
from workbench.predictive.forecast.lagged_columns import LaggedColumns
from workbench.predictive.joint_draws import simulate_outcomes

OUTCOME = ("outcome",)  # The name of the outcome's own noise, which no latent can have.

# From the outcome's distribution at a step and that step's number, the outcome that later ones see.
type Feedback = Callable[[Conditional, int], Floats]


class SeriesModel:
    """A model's graph, rewritten for any steps.

    Attributes:
        columns: Its inputs.
        is_normal: Whether the outcome, or its log, is normal given the steps before.
        has_latent_series: Whether it has a latent random walk, AR or cumulative sum.
    """

    def __init__(self, model: PreparedModel, point: Floats) -> None:
        self.density = density = model.density
        graph, whole = density.graph, density.outcome_distribution()
        if not density.likelihood.targets[0].lags and not density.selects_rows_exactly(point):
            raise WorkbenchError(
                "The outcome's density reads data that are not among its parameters, so it can't "
                "be moved to later steps. Pass them to the distribution as pm.Data."
            )
        groups: tuple[str, ...] = ()
        if model.built is not None and model.frame is not None:
            groups = model.built.encode(model.frame[:1]).new_groups
        with GRAPH_LOCK:
            self.reads = reads = Reads({}, groups)
            self.reader = density.distribution_reader(StepSelector(density, reads))
            self.parameters = StepProgram(graph, reads, self.reader.parameters)
            self.indexes = IndexProgram(graph, reads)
            self.processes = Processes(density, reads, point)
            inner = self.processes.by_row(reads)
            self.has_latent_series = has_series(graph, whole)
        self._inner_inputs = {x for process in inner for x in process.reads.inputs.values()}
        inputs = [x for x in reads.known.values() if x.by_row]
        kind = HandWrittenColumns if model.built is None else CatalogueColumns
        self.columns = kind(model, inputs)
        self.is_normal = family(whole) in ("normal", "lognormal")

    def lagged_for(self, steps: int, *, all_known: bool = False) -> LaggedColumns:
        """The lagged columns to work out along paths of so many steps, or a refusal."""
        lagged, columns = self.columns.lagged, self.columns
        found = {int(k) for lag in lagged.lags.values() for k in lag.lags}
        if missed := [k for k in self.density.structure.lags if k < steps and k not in found]:
            raise WorkbenchError(
                f"The model reads the outcome from {plural(missed[0], 'row')} earlier, in a way "
                "that can't be continued. Give it that lag as a column of its own."
            )
        lagged = lagged.for_steps(steps, all_known=all_known)
        holding = columns.holding(lagged)
        picks_latents = bool(self.reads.open_indexes) and any(x.indexes for x in holding)
        if picks_latents or any(x in self._inner_inputs or x.indexes == "series" for x in holding):
            raise WorkbenchError(
                f"The lagged input {listing(lagged.lags)} enters the prior of a latent, or picks "
                "its group, so the steps can't be simulated. Add it to the outcome's mean instead."
            )
        if lagged.lags and lagged.outcome.censoring is not None:
            raise WorkbenchError(
                "The outcome is censored and its lags are inputs, so it isn't known what later "
                "steps would read. Predict one step at a time, with predict."
            )
        return lagged


@dataclass(frozen=True, eq=False)
class Paths:
    """What each step's outcome depends on, paths × steps: the processes, and the lagged columns.

    ``outcomes`` are those that the lags were made from. The last step has none.
    """

    processes: Mapping[Any, Floats]
    lagged: Mapping[Hashable, Floats]
    outcomes: Floats


@dataclass(frozen=True, eq=False)
class Simulator:
    """Paths over some consecutive ``steps``, one for each of the draws ``theta``."""

    model: SeriesModel
    lagged: LaggedColumns
    rows: StepRows
    theta: Floats
    steps: Ints

    def run(self, noise: Noise) -> Paths:
        """Simulate everything."""
        return self.with_outcomes(self.simulate_processes(noise), sampled_with(noise(OUTCOME)))

    def simulate_processes(self, noise: Noise) -> Mapping[Any, Floats]:
        """The latent series, and the latents of single steps."""
        model, rows = self.model, self.rows
        paths = ProcessPaths(model.processes, self._draws, rows.known, noise)
        return paths.read(model.reads, model.indexes, self.steps, rows.at(self.steps, {}))

    def with_outcomes(self, processes: Mapping[Any, Floats], feedback: Feedback) -> Paths:
        """Go through the steps in turn, with each one's outcome in the lags of later ones."""
        lags, count = self.lagged.lags, len(self.steps)
        shape = (len(self.theta), count if lags else 0)
        # By columns, as each step fills one.
        lagged = {name: np.zeros(shape, order="F") for name in lags}
        paths = Paths(processes, lagged, np.zeros(shape, order="F"))
        origin = len(self.lagged.outcome.index) + int(self.steps[0])
        for step in range(shape[1]):
            for name, values in self.lagged.at_step(origin, step, paths.outcomes, lagged).items():
                lagged[name][:, step] = values
            if step < count - 1:
                dist = self.distribution(paths, np.array([step]))
                try:
                    with np.errstate(all="ignore"):
                        paths.outcomes[:, step] = feedback(dist, step)[:, 0]
                except ValueError as error:  # NumPy has no Poisson draw past about 10¹⁸.
                    raise _unstable(step, str(error)) from None
        return paths

    def distribution(self, paths: Paths, columns: Ints) -> Conditional:
        """The outcome's distribution at some of the steps, given each path up to there."""
        steps, lagged = self.steps[columns], {k: x[:, columns] for k, x in paths.lagged.items()}
        values = self.rows.at(steps, lagged) | {
            k: x[:, columns] for k, x in paths.processes.items()
        }
        parameters = self.model.parameters(self._draws, steps, values)
        try:
            return self.model.reader(parameters, (len(self.theta), len(steps)))
        except InvalidRows as error:
            first = columns[np.broadcast_to(error.rows, len(columns))][0]
            raise _unstable(int(first), str(error)) from None

    @property
    def _draws(self) -> list[Floats]:
        return self.model.density.graph.split(self.theta)


def seeded(seed: int, *purpose: object) -> Noise:
    """An independent generator for each source of noise."""
    return cache(lambda source: rng_for(seed, *purpose, source))


def sampled_with(rng: Any) -> Feedback:
    """Later steps see a draw of each outcome."""
    return lambda dist, step: simulate_outcomes(dist, rng)


def _unstable(step: int, cause: str) -> WorkbenchError:
    return WorkbenchError(
        f"Step {step + 1} has no forecast: {cause}. Some paths grow without bound or leave the "
        "likelihood's range. Forecast fewer steps, enter lags on the scale of the link, or keep "
        "the series stable by its priors."
    )
