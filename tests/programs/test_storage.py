"""Programs as data. Expected values are NumPy's and PyTensor's."""

import json
from functools import partial

import numpy as np
import pytensor.tensor.random as random
import pytest
from pytest import approx

from workbench.core.state import Archive
from workbench.programs import draws, operations
from workbench.programs.chunks import bind
from workbench.programs.program import Program
from workbench.programs.storage import STEPS, NotStorable, ProgramStore

# exp(a) * x + c, where a is batched.
PROGRAM = Program(
    inputs=[0, 1],
    constants={2: np.array(0.5)},
    instructions=[(np.exp, [0], [3]), (np.multiply, [3, 1], [4]), (np.add, [4, 2], [5])],
    outputs=[5],
    batched_slots={0, 3, 4, 5},
)


@pytest.fixture
def store():
    return ProgramStore(Archive(), "m", STEPS)


def test_a_bound_program_keeps_only_the_steps_that_need_new_values(store):
    a, x = np.random.default_rng(0).normal(size=(300, 1)), np.linspace(0, 1, 2000)
    bound = store.decode(json.loads(json.dumps(store.encode(bind(PROGRAM, [a], [])))))
    assert [step for step, _, _ in bound.program.instructions] == [np.multiply, np.add]
    np.testing.assert_allclose(bound(x)[0], np.exp(a) * x + 0.5)


@pytest.mark.parametrize("step", [eval, lambda x: x, partial(np.add, 1), np.load])
def test_no_other_function_is_written(store, step):
    with pytest.raises(NotStorable):
        store.encode(partial(operations.reduce_axes, function=step))


@pytest.mark.parametrize("name", ["eval", "numpy.load", "operations.np", "numpy.add.__class__"])
def test_no_other_function_is_read(store, name):
    with pytest.raises(KeyError):
        store.decode({"step": name})


def test_a_sampler_that_is_given_no_generator_raises_and_does_not_crash(store):
    assert not any("Generator" in getattr(x, "__qualname__", "") for x in STEPS.values())
    with pytest.raises(AttributeError):
        store.decode({"step": "draws.by_numpy", "with": {"name": "normal"}})(None, 0, 1)
    with pytest.raises(ValueError, match="not a sampler"):
        draws.by_numpy(np.random.default_rng(0), 1, name="spawn")


@pytest.mark.parametrize(
    ("ours", "theirs", "parameters"),
    [
        (draws.bernoulli, random.basic.bernoulli, (0.4,)),
        (draws.student_t, random.basic.t, (4.0, 1.0, 2.0)),
        (draws.half_normal, random.basic.halfnormal, (0.0, 2.0)),
        (draws.cauchy, random.basic.cauchy, (1.0, 2.0)),
        (draws.inverse_gamma, random.basic.invgamma, (3.0, 2.0)),
        (partial(draws.by_numpy, name="beta"), random.basic.beta, (2.0, 3.0)),
        (
            draws.multivariate_normal,
            random.basic.MvNormalRV(method="cholesky"),
            ([1.0, 2], [[2.0, 1], [1, 3]]),
        ),
    ],
)
def test_a_sampler_draws_the_numbers_that_pytensor_does(ours, theirs, parameters):
    found, wanted = (
        draw(np.random.default_rng(0), *map(np.array, parameters), (3, 4))
        for draw in (ours, theirs.rng_fn)
    )
    assert found == approx(wanted)
