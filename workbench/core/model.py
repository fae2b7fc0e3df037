"""What a model must provide, and the further abilities that it may have.

``Model`` and ``FittedModel`` are enough for k-fold, grouped and forward cross-validation, stacking,
decisions and policies. Each other protocol is one ability. A method asks for the one that it needs,
with ``isinstance`` or ``require``, and never for a kind of model.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, runtime_checkable

import pandas as pd

from workbench.core.arrays import Floats, Ints
from workbench.core.density import PosteriorSample, Prior, StepsAhead, WeightedDensity
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Findings, attribute_to
from workbench.core.log_likelihood import LogLikelihood
from workbench.core.outcome import Outcome
from workbench.core.parameters import ParameterNames
from workbench.core.state import Archive, State

if TYPE_CHECKING:
    from workbench.predictive.predictive import Predictive


class Model(Protocol):
    """Anything that can learn from rows. Give one to ``wb.fit`` as ``wb.Candidate(m, target=)``."""

    def fit(self, data: pd.DataFrame, seed: int) -> "FittedModel":
        """Learn from ``data``, which includes the outcome. The same seed gives the same fit."""


@runtime_checkable
class FittedModel(Protocol):
    """What ``Model.fit`` returns."""

    def predict(self, new: pd.DataFrame) -> "Predictive":
        """The predictive distribution of the outcome in each row of ``new``, in its order."""


@dataclass(eq=False, kw_only=True)
class Adapter:
    """A fitted model of any kind, as a backend presents it. Subclasses add the abilities.

    Attributes:
        name: Its name in the study or comparison.
        outcome: What it explains in the training rows.
        seed: Its own seed, derived from the study's.
        findings: The fit's diagnostics, which pass to all that is built on it.
        frame: The user's data frame, where its rows are the model's.
        limitation: Why an ability is missing, and the cure. Errors print it after the model's name.
    """

    name: str
    outcome: Outcome
    seed: int = 0
    findings: Findings = ()
    frame: pd.DataFrame | None = None
    limitation: ClassVar[str] = "can't do this."
    _memory: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_memory": {}}

    @property
    def data(self) -> pd.DataFrame | None:
        """The training rows, in the outcome's order."""
        return self.frame

    @property
    def recoded_outcome(self) -> Any:
        """A ``RecodedOutcome``, if the outcome was recoded from a column of the training frame."""
        return None

    def outcome_columns(self) -> list[Hashable]:
        """The columns of test rows that can be trusted to hold the outcome, likeliest first."""
        return [self.outcome.name]

    def remember[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute a costly result of this fit once, however many comparisons ask for it."""
        if key not in self._memory:
            self._memory.setdefault(key, compute())  # Threads that race all get the first result.
        result: T = self._memory[key]
        return result

    def rename(self, name: str) -> Self:
        """The same fit under another name."""
        if name == self.name:
            return self
        return replace(self, name=name, findings=attribute_to(name, self.findings))


def require[T](model: Adapter, ability: type[T], purpose: str) -> T:
    """The model, if it has the ability. ``purpose`` names what needs it, as in "prediction"."""
    if isinstance(model, ability):
        return model
    subject = repr(model.name) if model.name else "This"
    raise WorkbenchError(f"There is no {purpose}: {subject} {model.limitation}")


@runtime_checkable
class CanRefit(Protocol):
    """Gives cross-validation by refitting to each training set, with no need of a likelihood."""

    def fit_rows(self, rows: Ints, seed: int) -> FittedModel:
        """The same model, fitted to the training rows at these positions alone."""


@runtime_checkable
class MayIgnoreColumns(Protocol):
    """A model that asks for every training column, as a pipeline that then drops some does."""

    def ignores(self, column: Hashable) -> bool:
        """Whether its predictions are known not to change with a column."""


@runtime_checkable
class CanForecast(Protocol):
    """Follows paths past its training rows. Any other model forecasts as it predicts."""

    @property
    def training_labels(self) -> pd.Index:
        """The labels of all of the training rows, with or without an outcome."""

    def forecast(self, new: Any, frame: pd.DataFrame) -> "Predictive":
        """A step for each row of ``frame``, which has the labels and plain columns of ``new``."""

    def outcome_lags(self) -> tuple[int, ...]:
        """How many rows back the outcomes lie that its inputs were made from."""

    def steps_ahead(self, horizon: int, first: int) -> StepsAhead:
        """The training rows from ``first`` on, each forecast from so many rows before it."""


@runtime_checkable
class NeedsRefits(Protocol):
    """Has rows that can be held out by weights, and is best scored by such refits."""

    def for_refits(self) -> Adapter:
        """The model as a ``HasDensity``, which serves for nothing but cross-validation."""


@runtime_checkable
class CanAddRows(Protocol):
    """Gives ``given=`` by refitting, with no need of draws."""

    def add_rows(self, rows: pd.DataFrame) -> FittedModel:
        """The same model, fitted to the training rows and these."""


@runtime_checkable
class HasLogLikelihood(Protocol):
    """Gives PSIS-LOO and WAIC."""

    @property
    def log_likelihood(self) -> LogLikelihood:
        """log p(yᵢ | θ) of each training row under each posterior draw."""


@runtime_checkable
class HasDensity(Protocol):
    """Gives AIC, BIC, LOO of rows with a high Pareto k, and refits that compile nothing."""

    name: str
    seed: int
    outcome: Outcome
    sample: PosteriorSample

    @property
    def density(self) -> WeightedDensity:
        """The log density, with a weight for each row."""

    def refit(self, weights: Floats, seed: int, draws: int | None = None) -> PosteriorSample:
        """Sample the posterior under other row weights, with ``draws`` draws in each chain."""

    def for_worker(self) -> Self:
        """The same model in a form that survives cloudpickle, so that a worker can refit it."""


@runtime_checkable
class PredictsFromDraws(Protocol):
    """Gives held-out predictions under interventions, from the draws that cross-validation made."""

    def predict_from_draws(self, theta: Floats, new: pd.DataFrame) -> "Predictive":
        """As ``predict``, under other posterior draws."""


@runtime_checkable
class HasPrior(HasDensity, Protocol):
    """Gives the evidence, and its sensitivity to the priors."""

    @property
    def evidence_findings(self) -> Findings:
        """Notes that belong to the evidence alone, such as a prior that is scaled by the data."""

    def prior(self, draws: Floats, shared: Collection[str], seed: int) -> Prior:
        """Raises WorkbenchError if it is improper in variables that are not ``shared``."""

    def prior_scales(self) -> Mapping[str, bool]:
        """Each variable and labelled element, and whether its prior has a scale to change."""

    def scale_priors(self, names: Sequence[str], factor: float) -> "HasPrior":
        """The model with these priors' scales multiplied by ``factor``. It is not resampled."""


@runtime_checkable
class HasLogPrior(Protocol):
    """Gives power-scaled priors, by reweighting the draws."""

    sample: PosteriorSample

    def top_level_log_prior(self) -> Mapping[str, Floats]:
        """By variable, each draw's log prior with no Jacobian. Group effects are left out."""


@runtime_checkable
class CanPowerScale(Protocol):
    """Gives power-scaled priors where the draws can't be reweighted."""

    def refit_at_power(self, power: float, seed: int) -> Adapter:
        """The model with draws under its top-level priors raised to a power, to predict from."""


@runtime_checkable
class HasDraws(Protocol):
    """Gives tables of parameters, and estimates that are averaged over models."""

    sample: PosteriorSample

    @property
    def idata(self) -> Any:
        """The draws by name, as an ArviZ DataTree."""

    @property
    def divergences(self) -> int:
        """The number of divergent transitions among the sampler's draws."""

    def summarise(self) -> pd.DataFrame:
        """Each parameter's mean, sd and 90% interval, with its convergence diagnostics."""

    def parameter_names(self) -> ParameterNames:
        """The parameters that a reader wants, under the names that are printed."""

    def diagnose(self) -> dict[str, float]:
        """The sampler's worst diagnostics, by their names in the report."""


@runtime_checkable
class HasDescription(Protocol):
    """Gives the report its account of the model."""

    def describe(self) -> "Description":
        """The model's formula or code, with any account of its meaning and priors."""


@dataclass(frozen=True)
class Description:
    """A model's formula or code, its meaning and its priors."""

    code: str
    paragraphs: Sequence[str] = ()
    priors: Mapping[str, str] = field(default_factory=dict)


@runtime_checkable
class HasNamedInputs(Protocol):
    """Takes new rows as a mapping from its own input names, and must be told of new groups."""

    def input_names(self) -> tuple[set[str], set[str]]:
        """The inputs that the outcome depends on, and those among them that index groups."""

    def declared_inputs(self) -> set[str]:
        """All of its inputs, whether or not it can predict from them."""

    def predict(self, new: Any, new_groups: Collection[str] = ()) -> "Predictive":
        """Unseen values of the index inputs in ``new_groups`` mean new groups."""


@runtime_checkable
class ReadsOutcomes(Protocol):
    """Finds the outcomes of test rows by itself."""

    def read_outcomes(self, frame: pd.DataFrame) -> pd.Series:
        """Each row's outcome, as a class label or a number."""


@runtime_checkable
class Storable(Protocol):
    """Can be saved in a policy, whose file holds no training rows."""

    def policy_state(self, archive: Archive) -> State:
        """The fit as JSON, with its arrays put in ``archive``."""


@runtime_checkable
class StorableWithRows(Protocol):
    """Can be saved in a study."""

    def stored_columns(self, data: pd.DataFrame) -> Collection[Hashable]:
        """The columns that the file must hold for the model to come back by itself."""

    def study_state(self, archive: Archive, *, with_rows: bool) -> State:
        """The fit as JSON. ``with_rows`` says whether the file holds the training data."""


class FitJob(Protocol):
    """``Model.fit`` in stages, so that a study checks every model before it fits any."""

    @property
    def name(self) -> str:
        """The model's name in the study."""

    def compile(self) -> None:
        """Do the work that can overlap another model's ``run``."""

    def run(self, progress: Callable[[float], None]) -> Any:
        """Do the long work, perhaps on a worker, and report the share that is done."""

    def finish(self, result: Any) -> Adapter:
        """The fitted model, from what ``run`` returned."""


@runtime_checkable
class Cacheable(Protocol):
    """A ``FitJob`` whose result can be kept on disk."""

    def cache_key(self) -> str:
        """A digest of all that decides the result."""

    def result_state(self, result: Any, archive: Archive) -> State:
        """What ``read_result`` needs to restore a result, whose arrays go into ``archive``."""

    def read_result(self, state: State, archive: Archive) -> Any:
        """The kept result, or None if the model now computes otherwise."""
