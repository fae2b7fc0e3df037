"""A model as the user gives it to ``wb.fit``, with options of its own."""

import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Literal, Protocol, runtime_checkable

import pandas as pd

from workbench.core.arguments import as_list, check_choice, check_count, check_names
from workbench.core.errors import WorkbenchError, listing, name_model, plural
from workbench.core.findings import Finding, Findings
from workbench.core.labels import as_pandas

_MOST_LABELS = 10**6  # Far more classes or inputs than any model here can be fitted with.


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model for ``wb.fit``, with what can't be read from the model itself.

    Args:
        model: A ``pm.Model`` or a Bambi model, a function from the data to either, a catalogue
            model, a scikit-learn estimator or pipeline, or a ``wb.Model``.
        posterior: A DataTree of draws that already exist. They are checked, and not sampled again.
        target: The observed variable that is the outcome, or several to join by row. For an
            estimator or a ``wb.Model``, the outcome's column.
        inputs: The columns that an estimator or a ``wb.Model`` gets. By default, all the others.
        transform: ``"log"`` if the model observes the logarithm of the outcome. A regressor is
            then fitted to the logarithm of its column.
        classes: The labels of a Bernoulli or Categorical outcome's codes 0, 1, …
        potentials: For each ``pm.Potential``, ``"prior"`` or ``"likelihood"``.
        sampling: Its own ``draws``, ``tune``, ``chains``, ``target_accept`` or ``sampler``.

    Example:
        >>> wb.Candidate(wm.linear("y ~ x"), sampling={"draws": 4000}).sampling
        {'draws': 4000}
    """

    model: Any
    _: KW_ONLY
    posterior: Any = None
    target: str | Sequence[str] | None = None
    inputs: Sequence[Hashable] | None = None
    transform: Literal["log"] | None = None
    classes: Sequence[Hashable] | None = None
    potentials: Mapping[str, Literal["prior", "likelihood"]] | None = None
    sampling: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        check_choice("transform", self.transform, ("log", None))
        for name, role in (self.potentials or {}).items():
            check_choice(f"The potential {name!r}", role, ("prior", "likelihood"))
        if self.inputs is not None:
            object.__setattr__(self, "inputs", as_list(self.inputs))
        for name in ("classes", "inputs"):
            labels = check_count(name, getattr(self, name), _MOST_LABELS)
            if labels is not None and (isinstance(labels, str) or len(set(labels)) < len(labels)):
                raise WorkbenchError(
                    f"{name} must be a list of distinct labels, not {listing(labels)}."
                )


@runtime_checkable
class ModelBuilder(Protocol):
    """A model of the catalogue, which builds a PyMC model from the columns that it names."""

    def columns(self, data: pd.DataFrame) -> tuple[str, ...]:
        """The columns of ``data`` that the model reads."""

    def build(self, data: pd.DataFrame) -> Any:
        """The PyMC model for these training rows, with what was learnt from them."""


def is_bambi_model(model: object) -> bool:
    """Whether it is a ``bambi.Model``. There is none unless the user has imported Bambi."""
    return isinstance(model, getattr(sys.modules.get("bambi"), "Model", ()))


def as_candidates(models: Any) -> dict[str, Candidate]:
    """The user's mapping of models, with default options for those that have none."""
    named = check_names("models", models, "wb.fit({'mine': model})")
    return {name: m if isinstance(m, Candidate) else Candidate(m) for name, m in named.items()}


def with_pandas_data(
    candidates: dict[str, Candidate], data: Any
) -> tuple[dict[str, Candidate], Any]:
    """Convert a polars or pyarrow frame. The user's functions still get the kind that they gave."""
    frame = as_pandas(data)
    if frame is data or not isinstance(frame, pd.DataFrame):
        return candidates, data
    return {
        name: replace(c, model=partial(_call_on_own_frame, c.model, data))
        if callable(c.model) and not (hasattr(c.model, "fit") or hasattr(c.model, "free_RVs"))
        else c
        for name, c in candidates.items()
    }, frame


def _call_on_own_frame(function: Callable[[Any], Any], given: Any, frame: pd.DataFrame) -> Any:
    if frame.equals(as_pandas(given)):  # A round trip would turn dates into times, and the like.
        return function(given)
    import narwhals.stable.v2 as nw  # It is slow to load.

    native = nw.from_native(given, pass_through=True)
    library: Any = getattr(native, "implementation", "pyarrow")
    rows = nw.from_arrow(frame.reset_index(drop=True), backend=library)
    return function((rows.lazy() if isinstance(native, nw.LazyFrame) else rows).to_native())


def target_names(candidate: Candidate) -> tuple[str, ...]:
    """The names in ``target``, which may be one, several or none."""
    target = candidate.target
    return (target,) if isinstance(target, str) else tuple(target or ())


def drop_incomplete_rows(candidates: Mapping[str, Candidate], data: Any) -> tuple[Any, Findings]:
    """The rows in which every model has every column that it reads, and a note of the others."""
    if not isinstance(data, pd.DataFrame):
        raise WorkbenchError("missing='drop' needs a data frame. Pass one as data.")
    columns: dict[Hashable, None] = {}
    for name, candidate in candidates.items():
        with name_model(name):
            columns |= dict.fromkeys(_columns_read(candidate, data))
    missing = data[list(columns)].isna()
    incomplete, lacking = missing.any(axis=1), listing(missing.columns[missing.any()])
    if not incomplete.any():
        return data, ()
    if incomplete.all():
        raise WorkbenchError(f"No row is complete in {lacking}. Leave out the emptiest column.")
    message = (
        f"{plural(int(incomplete.sum()), 'row')} of {len(data):,} lack {lacking}, and were "
        "dropped from every model. The results describe the complete rows."
    )
    return data[~incomplete], (Finding("rows-dropped", "note", message),)


def _columns_read(candidate: Candidate, data: pd.DataFrame) -> Iterable[Hashable]:
    if isinstance(candidate.model, ModelBuilder):
        return candidate.model.columns(data)
    if is_bambi_model(candidate.model):
        designs = [x.design for x in candidate.model.conditional_parameters.values()]
        return [name for name in data if any(name in design.data for design in designs)]
    named = [*(data.columns if candidate.inputs is None else candidate.inputs)]
    return [name for name in (*named, *target_names(candidate)) if name in data]
