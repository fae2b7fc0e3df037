"""A fit's predictions as a program in a policy's file, so that it loads without PyMC."""

from collections.abc import Callable

from workbench.backends.pymc.predict.predictor import Predictor
from workbench.backends.standalone.storage import outcome_state, predictor_state, program_store
from workbench.core.density import PosteriorSample
from workbench.core.model import Adapter
from workbench.core.state import Archive, State
from workbench.programs.storage import VERSION, NotStorable


def program_state(
    fit: Adapter, predictor: Predictor, sample: PosteriorSample, to: Archive
) -> State:
    """The part that every kind of model has. Raises ``NotStorable``."""
    parts = predictor.standalone(sample), predictor.made_up_row(), program_store(to, fit.name)
    return {
        "version": VERSION,
        "outcome": outcome_state(fit.outcome),
        "predictor": predictor_state(*parts),
    }


def with_program(archive: Archive, write: Callable[[Archive], State]) -> State:
    """The program that ``write`` gives, or else why there is none. Then no array is kept."""
    own = Archive()
    try:
        state = write(own)
    except NotStorable as error:
        return {"no_program": str(error)}
    archive.arrays |= own.arrays
    archive.dims |= own.dims
    return {"program": state}
