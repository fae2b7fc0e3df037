"""A fit's predictions as a program in a policy's file, so that it loads without PyMC."""

import json
from collections.abc import Callable

import numpy as np

from workbench.backends.pymc.predict.predictor import Predictor
from workbench.backends.standalone.storage import (
    arrays_of,
    outcome_state,
    predictor_state,
    program_store,
    read_predictor,
)
from workbench.core.density import PosteriorSample
from workbench.core.model import Adapter
from workbench.core.state import Archive, State
from workbench.programs.storage import VERSION, NotStorable


def program_state(
    fit: Adapter, predictor: Predictor, sample: PosteriorSample, to: Archive
) -> State:
    """The part that every kind of model has. Raises ``NotStorable``."""
    store = program_store(to, fit.name)
    own = predictor_state(predictor.standalone(sample), predictor.made_up_row(), store)
    # A program that couldn't be read back would make the whole file seem damaged.
    read_predictor(json.loads(json.dumps(own, default=np.generic.item)), store)
    return {"version": VERSION, "outcome": outcome_state(fit.outcome), "predictor": own}


def with_program(name: str, archive: Archive, write: Callable[[Archive], State]) -> State:
    """The program that ``write`` gives, or else why there is none. Then no array is kept."""
    own = arrays_of(name, archive)  # The program refers to the draws where it can.
    try:
        with np.errstate(all="ignore"):  # It works on made-up rows.
            state = write(own)
    except NotStorable as error:
        return {"no_program": str(error)}
    except Exception as error:  # The model can be handed back, so nothing may cost the save.
        return {"no_program": f"writing it raised {type(error).__name__}: {error!s:.200}"}
    archive.update(own)
    return {"program": state}
