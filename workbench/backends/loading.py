"""Bring back the fits of a file, each by its own backend."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from workbench.backends.candidate import Candidate, as_candidates, drop_incomplete_rows
from workbench.backends.standalone.catalogue import RowlessFit
from workbench.backends.standalone.storage import has_program
from workbench.backends.supplied_code import PROJECTION, OpenedFile, is_catalogue, with_options
from workbench.core.errors import WorkbenchError, listing, name_model
from workbench.core.model import Adapter
from workbench.core.state import State, check_type
from workbench_models.states import encoder_from, recipe_from

_WRITTEN_AS = {
    "function": "the function",
    "model": "the pm.Model",
    "recipe": "the recipe",
    "learner": "the estimator or model",
    "bambi": "the Bambi model",
    "bambi function": "the function",
}
_HOLD_THEIR_DATA = {"model", "bambi"}


@dataclass(frozen=True, eq=False)
class SavedFits(OpenedFile):
    """Loads the fits of one file. A backend is imported only if one needs it, as PyMC is slow."""

    def load(self, state: State, *, in_policy: bool = False) -> Adapter:
        """One saved fit. A policy's file holds none of its training rows."""
        name, kind = check_type(str, state["name"]), state.get("written_as")
        if has_program(state) and name not in self.supplied:
            with name_model(name):
                return self._load_program(state)
        if kind == PROJECTION:
            from workbench.backends.projection.fitted import load_submodel_fit

            return load_submodel_fit(state, self.archive)
        if kind == "learner":
            from workbench.backends.generic.loading import load_generic_fit

            with name_model(name):
                return load_generic_fit(state, self.supplied[name], self.data)
        from workbench.backends.bambi.fitted import load_bambi_fit
        from workbench.backends.pymc.loading import FitLoader
        from workbench.backends.pymc.without_rows import without_rows

        loader = FitLoader(**vars(self))
        if kind in ("bambi", "bambi function"):
            return load_bambi_fit(loader, state, in_policy)
        return without_rows(loader.load(state), state) if in_policy else loader.load(state)

    def _load_program(self, state: State) -> Adapter:
        if not is_catalogue(state):
            from workbench.backends.standalone.hand_written import CodelessFit

            return CodelessFit.from_state(state, self.archive)
        shared, built = RowlessFit.read_fields(state, self.archive), encoder_from(state["state"])
        plain = {key: x for key, x in state.items() if key != "program"}
        return RowlessFit(**shared, built=built, rebuild=partial(self.load, plain))


def supplied_models(models: Any, states: Collection[State], has_data: bool) -> dict[str, Candidate]:
    """The models given to ``wb.load``, or an error that lists all that the file needs and lacks."""
    empty = models is None or (isinstance(models, Mapping) and not models)
    supplied = {} if empty else as_candidates(models)
    in_code = (s for s in states if not is_catalogue(s) and s["written_as"] != PROJECTION)
    needed = {state["name"]: state for state in in_code if not has_program(state)}
    if missing := [name for name in needed if name not in supplied]:
        kinds = {name: state["written_as"] for name, state in needed.items()}
        wanted = ", ".join(f"{name!r}: <{_WRITTEN_AS[kind]}>" for name, kind in kinds.items())
        has_data |= set(kinds.values()) <= _HOLD_THEIR_DATA
        data = "" if has_data else ", data=<the training data>"
        causes = "".join(
            f" {name!r} couldn't be saved as a program, as {needed[name]['no_program']}."
            for name in missing
            if "no_program" in needed[name]
        )
        raise WorkbenchError(
            f"A file holds no Python code, so it needs {listing(missing)} handed back, as given to "
            f"wb.fit: wb.load(path, models={{{wanted}}}{data}).{causes}"
        )
    return supplied


def rows_as_fitted(data: Any, states: Collection[State]) -> Any:
    """The data less the rows that ``missing="drop"`` left out when they were fitted."""
    dropped = any(f["code"] == "rows-dropped" for state in states for f in state["findings"])
    if not (dropped and isinstance(data, pd.DataFrame)):
        return data
    candidates = {
        s["name"]: with_options(is_catalogue(s) and recipe_from(s["state"]), s["options"], None)
        for s in states
    }
    for state in (s for s in states if s.get("formula_columns")):
        name = state["name"]
        candidates[name] = replace(candidates[name], inputs=state["formula_columns"])
    return drop_incomplete_rows(candidates, data)[0]
