"""Local interpolation, against functions in closed form."""

import numpy as np
from pytest import approx

from workbench.numerics.local_polynomial import interpolate_locally


@np.errstate(all="ignore")
def test_a_polynomial_is_exact_on_uneven_and_repeated_knots():
    knots = np.sort(np.random.default_rng(0).integers(-15, 15, (40, 3)), axis=0) / 10
    knots[:, 2] = np.arange(40) // 10
    wanted = np.tile(np.linspace(-1.6, 1.6, 50)[:, None], 3)
    values, _ = interpolate_locally(knots, knots**7 - knots**2, wanted)
    assert values[:, :2] == approx((wanted**7 - wanted**2)[:, :2], abs=1e-8)
    assert np.isnan(values[:, 2]).all()


def test_the_error_covers_a_smooth_curves():
    knots = np.linspace(-3, 3, 31)[:, None]
    wanted = knots[:-1] + 0.1
    values, error = interpolate_locally(knots, np.sin(knots), wanted)
    assert (abs(values - np.sin(wanted)) < error).all()
    assert error.max() < 0.2**6  # The order of the next to last term.
