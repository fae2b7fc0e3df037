"""Write down how a hand-written model reads new rows, where that needs none of its code."""

from collections.abc import Collection

from workbench.backends.pymc.predict.model_inputs import ModelInputs
from workbench.backends.pymc.predict.predictor import Predictor
from workbench.backends.pymc.rebuild.agreement import check_recodings
from workbench.backends.pymc.rebuild.inputs import FunctionInputs
from workbench.backends.standalone.inputs import SavedInputs
from workbench.core.density import PosteriorSample
from workbench.core.errors import WorkbenchError
from workbench.programs.storage import NotStorable

_FOR_NEW_GROUPS = "For new groups, hand the model back, as in wb.load(path, models={name: model})."


def with_new_groups(
    inputs: ModelInputs, sample: PosteriorSample
) -> tuple[Predictor, dict[str, str]]:
    """The predictor that takes new groups of every index that it can, and why not of the others."""
    found, allowed, refusals = inputs.predictor((), ()), set[str](), {}
    for name in sorted(found.indexes):
        try:
            wider = inputs.predictor(allowed | {name}, ())
            wider.check_storable(sample)
            if wider.requirements.inputs.keys() != found.requirements.inputs.keys():
                raise NotStorable("a new group needs further inputs")
            found, allowed = wider, allowed | {name}
        except WorkbenchError as error:
            refusals[name] = str(error)
        except NotStorable as error:
            refusals[name] = f"It was loaded without its code, and {error}. {_FOR_NEW_GROUPS}"
    return found, refusals


def saved_inputs(inputs: ModelInputs, declared: Collection[str]) -> SavedInputs:
    """Raises ``NotStorable`` if the model's function does what the recodings don't."""
    needed = inputs.widest.requirements.inputs
    saved = SavedInputs(
        sources=inputs.true_sources() if isinstance(inputs, FunctionInputs) else inputs.sources,
        forms={name: x.form for name, x in needed.items() if not x.is_constant},
        constants={name: x.values[:1] for name, x in needed.items() if x.is_constant},
        indexes=inputs.indexes,
        ranges=inputs.ranges,
        keys=inputs.names,
        declared=declared,
    )
    if isinstance(inputs, FunctionInputs):
        check_recodings(inputs, saved)
    return saved
