"""A linear predictor: the sum of a formula's coefficients' terms, offsets and group effects."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from workbench.core.arrays import Floats
from workbench_models.formulas.predictors import Predictors, sum_offsets
from workbench_models.formulas.stored import StoredValue
from workbench_models.lazy_pymc import pm
from workbench_models.priors.random_variables import Tensor, safe_name
from workbench_models.priors.specification import DefaultPrior, ModelPriors
from workbench_models.terms.coefficients import Coefficients
from workbench_models.terms.parameterisation import RoughEta
from workbench_models.terms.shrinkage import learn_noise
from workbench_models.terms.varying_effects import GroupEffects, learn_groups


def learn_linear_predictor(
    predictors: Predictors, frame: pd.DataFrame, rough: RoughEta, priors: ModelPriors
) -> dict[str, Any]:
    """The columns' means, the groups, and the noise if any prior scale is learnt, as JSON."""
    design, groups = predictors.design, []
    fixed = design.matrix(frame)
    fixed -= (means := design.removable_means(fixed))
    if predictors.formula.varying:
        groups = learn_groups(predictors, frame, rough.values, fixed, rough.has_noise)
    noise = learn_noise(design, fixed, rough, priors)
    return {"means": means.tolist(), "groups": groups, **noise}


class LinearPredictor:
    """The terms of one formula, restored from the result of ``learn_linear_predictor``.

    Args:
        intercept: Its default prior, or None where the family has parameters in its place.
        reserved: Other parameters' names, as for ``Coefficients``.
        parameter: The parameter whose log this is, which begins its variables' names. "" for η.

    Attributes:
        effects: The variables that are pooled by a fitted prior.
        needs_sigma: Whether ``define`` needs the family's sigma, to scale a horseshoe.
    """

    def __init__(
        self,
        predictors: Predictors,
        learnt: StoredValue,
        priors: ModelPriors,
        intercept: DefaultPrior | None,
        reserved: Collection[str],
        parameter: str = "",
    ) -> None:
        self._formula, design = predictors.formula, predictors.design
        self._prefix, self._width = f"{parameter}_" if parameter else "", len(design.names)
        means = learnt["means"].as_array(self._width)
        self._fixed = Coefficients(
            design, means, priors, intercept, reserved, learnt["noise"], parameter
        )
        brackets, stored = self._formula.varying, learnt["groups"].entries()
        learnt["groups"].require(len(stored) == len(brackets))
        self.groups = [
            GroupEffects(name, varying, predictors, group, priors, self._prefix)
            for name, varying, group in zip(self._group_names(), brackets, stored, strict=True)
        ]
        self.effects = (*self._fixed.effects, *(group.effect_name for group in self.groups))
        self.needs_sigma = self._fixed.needs_sigma
        self._design_name, self._offset_name = f"{self._prefix}design", f"{self._prefix}offset"
        # With no other input, an offset of zero says how many rows there are.
        self._has_offset = bool(self._formula.offsets) or not (self._fixed.names or self.groups)
        # Intercepts of the family's own have their prior where η averages zero.
        self._shift = priors.evaluate("mean_offset") if intercept is None else 0.0

    def encode_inputs(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """The design matrix, the offset and each bracket's inputs, as far as there are any."""
        inputs = {self._design_name: self._fixed.matrix(frame)} if self._fixed.names else {}
        if self._has_offset:
            inputs[self._offset_name] = sum_offsets(self._formula, frame) - self._shift
        for group in self.groups:
            inputs |= group.encode_inputs(frame)
        return inputs

    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the inputs of ``encode_inputs``."""
        shapes: dict[str, tuple[int, ...]] = {self._offset_name: ()} if self._has_offset else {}
        if self._fixed.names:
            shapes[self._design_name] = (len(self._fixed.names),)
        return shapes | {k: v for group in self.groups for k, v in group.input_shapes().items()}

    def define(
        self, inputs: Mapping[str, Floats], contrasts: Floats | None = None, sigma: Tensor = None
    ) -> tuple[Tensor, Tensor]:
        """Add the terms to the model in context, and return their sum: by row, and at zero."""
        summands, at_zero, coefficients = [], np.float64(0), np.zeros(self._width)
        if self._fixed.names:
            design = inputs[self._design_name]
            fixed, at_zero, coefficients = self._fixed.define(design, contrasts, sigma)
            summands.append(fixed)
        if self._has_offset:
            summands.append(pm.Data(self._offset_name, inputs[self._offset_name], dims="row"))
        summands += [group.define(inputs, coefficients, contrasts) for group in self.groups]
        return sum(summands[1:], summands[0]), at_zero - self._shift

    def _group_names(self) -> list[str]:
        """A distinct beginning for the names of each ``(… | g)`` bracket's variables."""
        names: list[str] = []
        for varying in self._formula.varying:
            name = self._prefix + safe_name("_".join(varying.by))
            while name in names:
                name += f"_{len(names) + 1}"
            names.append(name)
        return names
