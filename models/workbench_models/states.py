"""Restore a model from ``BuiltModel.state()``. It may come from a file, so nothing is trusted."""

import inspect

import pandas as pd

import workbench_models
from workbench.core.errors import WorkbenchError, listing
from workbench_models.formulas.stored import StoredValue
from workbench_models.recipes import STATE_VERSION, BuiltModel, Recipe, assemble_model


def recipe_from(state: object) -> Recipe:
    """The recipe as the user wrote it.

    A state that was saved before its family gained a keyword gets that keyword's default. So the
    default of a new keyword must leave the model as it was.
    """
    stored = StoredValue(state)
    if (version := stored["version"].as_type(int)) > STATE_VERSION:
        raise _upgrade_error("version", [version])
    if (name := stored["family"].as_type(str)) not in dir(workbench_models):
        raise _upgrade_error("family", [name])
    family, options = getattr(workbench_models, name), stored["options"].as_type(dict)
    keywords = set(inspect.signature(family).parameters) - {"formula", "priors"}
    if unknown := [option for option in options if option not in keywords]:
        raise _upgrade_error("options", unknown)
    formula, priors = stored["formula"].as_type(str), stored["priors"].as_type(dict)
    recipe: Recipe = family(formula, priors=priors, **options)
    return recipe


def built_from(state: object, data: pd.DataFrame | None = None) -> BuiltModel:
    """The model with its stored scaling, knots and levels.

    With no data, it is built on a few placeholder rows, for new rows to replace.
    """
    return assemble_model(recipe_from(state), StoredValue(state)["learnt"], data)


def encoder_from(state: object) -> BuiltModel:
    """The same with no PyMC model, which can only read rows."""
    return BuiltModel.without_model(recipe_from(state), StoredValue(state)["learnt"])


def _upgrade_error(key: str, unknown: list[object]) -> WorkbenchError:
    return WorkbenchError(
        f"The stored model is from a newer bayes-workbench (state.{key} has {listing(unknown)}): "
        "upgrade to load it."
    )
