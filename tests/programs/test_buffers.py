"""A program that overwrites its own values in a wide block gives what it gives without."""

from functools import partial

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.parallel.wide_blocks import wide_block
from workbench.programs import elementwise, operations
from workbench.programs.program import Program

# Each step, and how many values it reads. Some give a view of one of them.
STEPS = [
    (np.add, 2),
    (np.multiply, 2),
    (np.sin, 1),
    (elementwise.sigmoid, 1),
    (partial(elementwise.fold, function=np.add), 4),
    (partial(elementwise.promote, function=np.subtract, positions=[0], dtype="float64"), 2),
    (partial(operations.shuffle_axes, order=(0, 1), at=(slice(None),)), 1),
    (lambda x: x[:, ::-1], 1),
    (operations.identity, 2),
    (elementwise.second, 2),
]


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_no_value_is_overwritten_while_it_is_needed(seed):
    rng = np.random.default_rng(seed)
    inputs = [np.asfortranarray(rng.normal(size=(5, 3))), rng.normal(size=(5, 1))]
    instructions = []
    for slot in range(2, 12):
        step, count = STEPS[rng.integers(len(STEPS))]
        instructions.append((step, rng.integers(max(0, slot - 4), slot, count).tolist(), [slot]))
    program = Program([0, 1], {}, instructions, [int(rng.integers(11)), 11], range(12))
    expected = [x.copy() for x in program(*inputs)]
    for x in inputs:
        x.flags.writeable = False
    with wide_block():
        found = program(*inputs)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)


def test_a_chain_of_steps_uses_one_array_with_its_points_adjacent():
    look = partial(operations.shape, lead=1, axes=0)
    steps = [(operations.matmul, [0, 1], [2]), (look, [2], [3]), (elementwise.sigmoid, [2], [4])]
    program = Program([0, 1], {}, steps, [4], {1, 2, 4})
    x, b = np.arange(6.0).reshape(3, 2), np.linspace(-1, 1, 40).reshape(10, 2, 2)
    with wide_block():
        [found] = program(x, b)
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-x @ b)), rtol=1e-14)
    assert found.flags.f_contiguous
    assert found.base is not None  # It is the product's own memory, transposed.
