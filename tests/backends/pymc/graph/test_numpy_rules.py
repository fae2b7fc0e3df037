"""Each NumPy rule against PyTensor's own Python evaluation, with every choice of batched inputs."""

from itertools import product

import numpy as np
import pytensor
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
from pytensor import scalar
from pytensor.compile.mode import Mode
from pytensor.conditional.op import ifelse
from scipy import sparse, special

from workbench.backends.pymc.graph.numpy_program import numpy_program

POINTS = 3
EDGES = [np.nan, np.inf, -np.inf, 0, -0.5, 0.5, 1.5, 2.5, -2.5, 1, -1, 2, -30, 800, -800, 1e-20]
CELLS = {
    "float64": np.array(EDGES),
    "int8": np.array([0, 1, -1, 2, -7, 100], "int8"),
    "int64": np.array([0, 1, -3, 40, 2**40]),
    "bool": np.array([False, True]),
}


@pytest.fixture(autouse=True)
def no_compiler():
    with pytensor.config.change_flags(cxx=""):
        yield


def by_pytensor(inputs, outputs):
    mode = Mode(linker="py", optimizer=None)
    return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")


SCALAR_OPS = """
    add sub mul true_div int_div mod pow neg abs sign ceil floor trunc round_half_to_even
    round_half_away_from_zero maximum minimum clip switch second lt le eq neq isnan isinf and_
    or_ xor invert reciprocal sqr sqrt log log1p exp expm1 arctan2 sigmoid softplus log1mexp
    erfcx erfinv ndtri_exp gammaln psi tri_gamma i0
"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SCALAR_OPS.split())
def test_elementwise_rules_at_the_edges(name):
    """Every combination of special values, in each mix of types that PyTensor takes."""
    op = getattr(scalar, name)
    arity = op.nin if op.nin > 0 else 3
    mixes = [("float64",) * 3, ("int8",) * 3, ("bool",) * 3, ("bool", "int8", "int64")]
    mixes += [("int8", "int64", "float64"), ("int64", "float64", "int8"), ("int64", "bool", "bool")]
    for dtypes in dict.fromkeys(mix[:arity] for mix in mixes):
        inputs = [pt.vector(dtype=dtype) for dtype in dtypes]
        try:
            output = pt.elemwise.Elemwise(op)(*inputs)
        except (TypeError, NotImplementedError):
            continue
        values = [x.ravel() for x in np.meshgrid(*(CELLS[dtype] for dtype in dtypes))]
        if name == "pow" and "float64" not in dtypes:  # Whole numbers have no negative powers.
            values[1] = np.clip(values[1], 0, 3).astype(dtypes[1])
        [found] = numpy_program(inputs, [output], 1)(values[0][None], *values[1:])
        if output.dtype.startswith("float"):  # PyTensor would use single precision for int8.
            inputs, values = [pt.dvector() for _ in inputs], [x.astype(float) for x in values]
            output = pt.elemwise.Elemwise(op)(*inputs)
        expected = by_pytensor(inputs, output)(*values)
        assert found.dtype == expected.dtype or expected.dtype == bool, dtypes
        np.testing.assert_allclose(found[0] + 0.0, expected + 0.0, 1e-12, err_msg=str(dtypes))


def positive_definite(a):
    return a @ a.mT + pt.eye(a.shape[-1])


SPARSE = ps.as_sparse_variable(sparse.random(4, 4, 0.5, "csr", random_state=0))
ROWS, COLUMNS = np.array([2, 0, 0, -1]), np.array([1, 1, 1, 0])

# Each is a function of a, which is 2 × 4 × 4, and of a vector b of length 4.
GRAPHS = {
    "dimshuffle": lambda a, b: a[:1].dimshuffle(2, "x", 1) + b,
    "sum": lambda a, b: a.sum(axis=(0, -1)) + b.sum() + (a > b).sum(axis=(0, 1)),
    "empty sum": lambda a, b: a[:, :0].sum(axis=1) + b[:0].prod(),
    "product": lambda a, b: (a * (a > b)).prod(axis=(0, 2)),
    "extremes": lambda a, b: pt.log(a + 2).max(axis=0) + b.min() + a.argmax(axis=1).sum(),
    "all and any": lambda a, b: pt.all(a * (a > b), axis=0) + 2 * pt.any(a > b, axis=(0, 1)),
    "cumulative": lambda a, b: a.cumsum(axis=-1) + b.cumprod() + a.cumsum().reshape(a.shape),
    "cumulative count": lambda a, b: (a > b).astype("int64").cumsum(axis=1),
    "diagonal": lambda a, b: a.diagonal(1, -1, -2) + pt.diag(b)[0, 1:] + a.diagonal(0, 2, 0).sum(),
    "join": lambda a, b: pt.concatenate([a[0], b[:, None], (a[1] > 0).astype("int8")], axis=-1),
    "stack": lambda a, b: pt.stack([a[0, 0, 0], b[1], 3]),
    "split": lambda a, b: pt.split(a * b, [1, 3], n_splits=2, axis=-1)[1],
    "alloc": lambda a, b: pt.alloc(b, 2, 4, 4) * a + pt.full((4, 1), b[0]),
    "reshape": lambda a, b: a.T.reshape((-1, 4)) * b + pt.tile(b, (8, 1)) + pt.repeat(b[:2], 2),
    "slice": lambda a, b: a[-1, ::-2, 1:] * b[None, :-1],
    "index": lambda a, b: (
        a[COLUMNS, :, ROWS] + a[:, ROWS, COLUMNS].sum(0) + b[ROWS[:, None] * COLUMNS]
    ),
    "mask": lambda a, b: a[:, np.eye(4, dtype=bool)] * b,
    "computed index": lambda a, b: a[0, b.argmax()] + a[1][pt.argsort(b)],
    "computed mask": lambda a, b: a[a > b].mean() + b[b > 0].sum(),
    "set": lambda a, b: a[0, 1:].set(b) + a[:, ROWS, COLUMNS].set(b) + b[1].set(7),
    "increment": lambda a, b: a[COLUMNS, :, ROWS].inc(b) + a[:, 0].inc(b[0]) + b[ROWS].inc(a[0, 0]),
    "increment once": lambda a, b: pt.inc_subtensor(b[ROWS], a[0, 0], ignore_duplicates=True),
    "dot": lambda a, b: a @ b + b @ a + (a @ a).sum(1) + a[0] @ b + b @ b + (a[0] @ a)[:, 0],
    "einsum": lambda a, b: pt.einsum("ijk,k->ji", a, b) + pt.outer(b, b[:2]),
    "softmax": lambda a, b: pt.special.softmax(a * b, axis=1) + pt.logsumexp(a, axis=(0, -1)),
    "sort": lambda a, b: pt.sort(a * b, axis=1),
    "if": lambda a, b: ifelse(b[0] > 0, a[0], a[1]),
    "clip": lambda a, b: pt.clip(a, b, a) + pt.clip(a, b, -b),
    "square": lambda a, b: (20 * b).astype("int8") ** np.int64(2) + a**2,
    "cholesky": lambda a, b: pt.linalg.cholesky(positive_definite(a * b)),
    "upper cholesky": lambda a, b: pt.linalg.cholesky(positive_definite(a * b), lower=False),
    "not positive definite": lambda a, b: pt.linalg.cholesky(a + a.mT + 5 * pt.eye(4) + b[0]),
    "lower solve": lambda a, b: pt.linalg.solve_triangular(a, b, lower=True, b_ndim=1),
    "upper solve": lambda a, b: pt.linalg.solve_triangular(a, a[0] * b, lower=False, b_ndim=2),
    "unit solve": lambda a, b: pt.linalg.solve_triangular(a, b, unit_diagonal=True, b_ndim=1),
    "inverse": lambda a, b: pt.linalg.inv(a + b) + pt.linalg.det(a)[:, None, None],
    "sparse": lambda a, b: ps.dot(SPARSE, b) + ps.dot(b, SPARSE) + ps.dot(a[0], SPARSE),
    "structured": lambda a, b: ps.structured_dot(SPARSE, a[0, :, :3]) * b[0],
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_and_its_gradient_at_many_points(name):
    inputs, rng = [pt.dtensor3(), pt.dvector()], np.random.default_rng(0)
    output = GRAPHS[name](*inputs)
    outputs = [output, *pt.grad(pt.sin(output).sum(), inputs, disconnected_inputs="ignore")]
    reference = by_pytensor(inputs, outputs)
    a, b = rng.normal(size=(POINTS, 2, 4, 4)), rng.normal(size=(POINTS, 4))
    for flags, rules in [*product(product([False, True], repeat=2), [True]), ((True, True), False)]:
        program = numpy_program(inputs, outputs, flags, rules)
        found = program(a if flags[0] else a[0], b if flags[1] else b[0])
        for point in range(POINTS if any(flags) else 1):
            expected = reference(a[point * flags[0]], b[point * flags[1]])
            for x, batched, y in zip(found, program.batched, expected, strict=True):
                own = x[point % len(x)] if batched else x
                np.testing.assert_allclose(own, y, 1e-8, 1e-11, err_msg=str(flags), strict=True)


@pytest.mark.parametrize(
    ("name", "rest"),
    [("gammainc", []), ("gammaincc", []), ("betainc", [2.5]), ("hyp2f1", [1.5, 4.0])],
)
def test_a_gradient_by_series_is_the_slope_of_scipys_function(name, rest):
    shape, x = pt.dvector(), pt.dvector()
    gradient = pt.grad(getattr(pt, name)(shape, *rest, x).sum(), shape)
    rng, exact = np.random.default_rng(0), getattr(special, name)
    shapes, at = rng.lognormal(size=(POINTS, 30)), rng.uniform(0, 0.9 if rest else 12, 30)
    [found] = numpy_program([shape, x], [gradient], 1)(shapes, at)
    slope = (exact(shapes + 1e-6, *rest, at) - exact(shapes - 1e-6, *rest, at)) / 2e-6
    np.testing.assert_allclose(found, slope, 1e-6, 1e-8)


def test_the_sum_of_a_scalar_keeps_the_points_apart():
    """``pm.CAR``'s density has such a sum."""
    x = pt.dscalar()
    assert list(numpy_program([x], [x.sum(axis=-1)], 1)(np.arange(3.0))[0]) == [0, 1, 2]
