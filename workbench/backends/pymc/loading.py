"""Rebuild a saved fit, from the catalogue or from code that the user supplies, and check it."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pymc as pm

from workbench.backends.candidate import Candidate, as_candidates, drop_incomplete_rows
from workbench.backends.pymc import fingerprint
from workbench.backends.pymc.fitted import PyMCFit, attach_draws
from workbench.backends.pymc.model import PyMCModel
from workbench.backends.pymc.prepared import PreparedModel
from workbench.backends.pymc.sampling import named_draws
from workbench.backends.pymc.sampling.settings import sampler_settings
from workbench.backends.pymc.state import model_fingerprint, options_state, read_sampler_output
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, listing, name_model
from workbench.core.findings import Finding, Findings, gather
from workbench.core.state import Archive, State, check_type, decode_findings, decode_value, versions
from workbench_models.states import built_from, recipe_from

_WRITTEN_AS = {"function": "the function", "model": "the pm.Model", "recipe": "the recipe"}


@dataclass(frozen=True, eq=False)
class FitLoader:
    """Rebuilds the fits of one file.

    Attributes:
        saved_by: The versions of the libraries that wrote the file.
        supplied: The models that the user wrote in Python, by name.
        rows: The stored training rows, for catalogue models.
        data: What the supplied models are built from.
    """

    archive: Archive
    saved_by: State
    supplied: Mapping[str, Candidate]
    rows: Any
    data: Any

    def load(self, state: State) -> PyMCFit:
        """The fit, once its model is shown to compute what the saved one did."""
        name, arrays = check_type(str, state["name"]), self.archive.arrays
        with name_model(name):
            model = self._rebuild(name, state)
            constrained, unconstrained = (
                {variable: arrays[path] for variable, path in state[key].items()}
                for key in ("draws", "unconstrained")
            )
            try:
                chains, moved = named_draws.chains_from_named_draws(
                    model.density, constrained, unconstrained
                )
                warnings = self._check_fingerprint(model, chains, moved, state)
            except WorkbenchError as error:
                raise self._mismatch(str(error), _is_catalogue(state)) from error.__cause__
        sample, stats = read_sampler_output(chains, state, self.archive)
        fit = attach_draws(model, replace(sample, findings=sample.findings + warnings), stats)
        return replace(fit, findings=gather(decode_findings(state["findings"]), warnings))

    def _rebuild(self, name: str, state: State) -> PreparedModel:
        supplied, seed = self.supplied.get(name), check_type(int, state["seed"])
        sampling = sampler_settings(**state["sampling"])
        if _is_catalogue(state):
            built = built_from(state["state"], self.rows)
            recipe = built.recipe
            if supplied is not None and not recipe.same_as(supplied.model):
                raise WorkbenchError(
                    f"It was saved as the catalogue's {recipe.family}({recipe.formula!r}), and "
                    "this is another model, or has other priors. Leave it out: it comes back by "
                    "itself."
                )
            candidate = _with_options(recipe, state["options"], supplied)
            return PyMCModel(name, candidate, sampling).prepare(self.rows, seed, built)
        assert supplied is not None
        candidate = _with_options(supplied.model, state["options"], supplied)
        if self.data is None and not isinstance(supplied.model, pm.Model):
            raise WorkbenchError(
                "It is built from data that the file doesn't hold. Hand them back too: "
                "wb.load(path, models=..., data=<the training data>)."
            )
        with _users_code():
            return PyMCModel(name, candidate, sampling).prepare(self.data, seed)

    def _check_fingerprint(
        self, model: PreparedModel, chains: Floats, moved: list[str], state: State
    ) -> Findings:
        """``moved`` are the variables whose transform differs from the saved one."""
        theta, catalogue = chains.reshape(-1, chains.shape[-1]), _is_catalogue(state)
        with _users_code():
            now = model_fingerprint(model.density, theta, catalogue, self.rows is not None)
        keys = fingerprint.differing_keys(state["behaviour"], now)
        keys += [] if catalogue else [f"transform:{name}" for name in moved]
        # Other versions of the libraries may transform otherwise, and round otherwise in far tails.
        certain = [key for key in keys if not key.startswith(("beyond:", "transform:"))]
        same_versions = all(self.saved_by.get(name) == v for name, v in versions().items())
        if certain or (keys and same_versions):
            raise WorkbenchError(f"They differ in {fingerprint.describe_keys(certain or keys)}.")
        if not keys:
            return ()
        message = (
            "The model agrees with the saved one on the training rows, but not in "
            f"{fingerprint.describe_keys(keys)}. Other versions of the libraries can cause that. "
            "If you edited the model since, fit it again."
        )
        return (Finding("model-may-differ", "warning", message, model.name),)

    def _mismatch(self, how: str, catalogue: bool) -> WorkbenchError:
        if catalogue:
            return WorkbenchError(
                f"This version builds another model than the saved one. {how} Load the file with "
                f"bayes-workbench {self.saved_by['bayes-workbench']}, or fit the model again."
            )
        return WorkbenchError(
            f"What was handed back is not the model that was saved. {how} Hand back the same model "
            "on the same data, or fit the changed one."
        )


def supplied_models(models: Any, states: Collection[State], has_data: bool) -> dict[str, Candidate]:
    """The models given to ``wb.load``, or an error that lists all that the file needs and lacks."""
    empty = models is None or (isinstance(models, Mapping) and not models)
    supplied = {} if empty else as_candidates(models)
    needed = {state["name"]: state["written_as"] for state in states if not _is_catalogue(state)}
    if missing := [name for name in needed if name not in supplied]:
        wanted = ", ".join(f"{name!r}: <{_WRITTEN_AS[kind]}>" for name, kind in needed.items())
        data = "" if has_data or set(needed.values()) == {"model"} else ", data=<the training data>"
        raise WorkbenchError(
            f"A file holds no Python code, so it needs {listing(missing)} handed back, as given to "
            f"wb.fit: wb.load(path, models={{{wanted}}}{data})."
        )
    return supplied


def rows_as_fitted(data: Any, states: Collection[State]) -> Any:
    """The data less the rows that ``missing="drop"`` left out when they were fitted."""
    dropped = any(f["code"] == "rows-dropped" for state in states for f in state["findings"])
    if not (dropped and isinstance(data, pd.DataFrame)):
        return data
    models = {s["name"]: recipe_from(s["state"]) if _is_catalogue(s) else None for s in states}
    return drop_incomplete_rows(models, data)[0]


def _is_catalogue(state: State) -> bool:
    return "state" in state


def _with_options(model: Any, saved: State, supplied: Candidate | None) -> Candidate:
    """A model with its saved options. Any that are supplied too must be the same."""
    given = {} if supplied is None else options_state(supplied)
    # How it would be sampled says nothing about which model it is.
    if odd := [key for key, x in given.items() if x and x != saved[key] and key != "sampling"]:
        raise WorkbenchError(
            f"It was saved with {odd[0]}={saved[odd[0]] or None!r}, not {given[odd[0]]!r}. Hand "
            "back the model alone: the file keeps its options."
        )
    classes = saved["classes"] and tuple(map(decode_value, saved["classes"]))
    options = {key: saved[key] or None for key in ("target", "transform", "potentials", "sampling")}
    return Candidate(model, classes=classes, **options)


@contextmanager
def _users_code() -> Iterator[None]:
    """Keep an error in the user's own code from being taken for damage to the file."""
    try:
        yield
    except WorkbenchError:
        raise
    except Exception as error:
        raise WorkbenchError(
            f"It raised {type(error).__name__}: {error!s:.300}. Hand back the model and the data "
            "(data=) exactly as they were given to wb.fit."
        ) from error
