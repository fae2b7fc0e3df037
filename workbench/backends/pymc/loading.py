"""Rebuild a saved fit, from the catalogue or from code that the user supplies, and check it."""

from dataclasses import dataclass, replace

import pymc as pm

from workbench.backends.pymc import fingerprint
from workbench.backends.pymc.attach_draws import attach_draws
from workbench.backends.pymc.fitted import PyMCFit
from workbench.backends.pymc.model import PyMCModel
from workbench.backends.pymc.prepared import PreparedModel
from workbench.backends.pymc.sampling import named_draws
from workbench.backends.pymc.sampling.settings import sampler_settings
from workbench.backends.pymc.state import model_fingerprint, read_sampler_output
from workbench.backends.supplied_code import (
    NO_DATA,
    OpenedFile,
    is_catalogue,
    mismatch,
    users_code,
    with_options,
)
from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, name_model
from workbench.core.findings import Finding, Findings, gather
from workbench.core.state import State, check_type, decode_findings, versions
from workbench_models.states import built_from


@dataclass(frozen=True, eq=False)
class FitLoader(OpenedFile):
    """Rebuilds the PyMC fits of one file."""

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
                raise self._mismatch(str(error), is_catalogue(state)) from error.__cause__
        sample, stats = read_sampler_output(chains, state, self.archive)
        fit = attach_draws(model, replace(sample, findings=sample.findings + warnings), stats)
        return replace(fit, findings=gather(decode_findings(state["findings"]), warnings))

    def _rebuild(self, name: str, state: State) -> PreparedModel:
        supplied, seed = self.supplied.get(name), check_type(int, state["seed"])
        sampling = sampler_settings(**state["sampling"])
        if is_catalogue(state):
            built = built_from(state["state"], self.rows)
            recipe = built.recipe
            if supplied is not None and not recipe.same_as(supplied.model):
                raise WorkbenchError(
                    f"It was saved as the catalogue's {recipe.family}({recipe.formula!r}), and "
                    "this is another model, or has other priors. Leave it out: it comes back by "
                    "itself."
                )
            candidate = with_options(recipe, state["options"], supplied)
            return PyMCModel(name, candidate, sampling).prepare(self.rows, seed, built)
        assert supplied is not None
        candidate = with_options(supplied.model, state["options"], supplied)
        if self.data is None and not isinstance(supplied.model, pm.Model):
            raise WorkbenchError(NO_DATA)
        with users_code():
            return PyMCModel(name, candidate, sampling).prepare(self.data, seed)

    def _check_fingerprint(
        self, model: PreparedModel, chains: Floats, moved: list[str], state: State
    ) -> Findings:
        """``moved`` are the variables whose transform differs from the saved one."""
        theta, catalogue = chains.reshape(-1, chains.shape[-1]), is_catalogue(state)
        with users_code():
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
        return mismatch(how)
