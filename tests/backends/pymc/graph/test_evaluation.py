"""Templates, and the NumPy forms of PyTensor's operations."""

import numpy as np
import pymc as pm
import pytest
from model_kinds import with_any_draws
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.programs import elementwise


def test_models_of_one_form_share_a_template_whatever_their_sizes():
    def template(columns, rows, sd):
        with pm.Model() as model:
            eta = pm.Data("x", np.ones((rows, columns))) @ pm.Normal("b", 0, sd, shape=columns)
            pm.Bernoulli("y", logit_p=eta, observed=np.arange(rows) % 2)
        return with_any_draws(model).density.joint_function.template

    assert template(2, 10, 3.0) is template(7, 31, 0.2)


def test_a_singular_precision_matrix_spoils_only_its_own_point():
    """The other point is SciPy's normal."""
    y = np.array([[0.3, -1.0]])
    with pm.Model() as model:
        pm.MvNormal(
            "y", np.zeros(2), tau=pm.Normal("t", 5, 0.1) * pm.Data("unit", np.eye(2)), observed=y
        )
    density = with_any_draws(model).density
    found = density.log_likelihood(np.array([[0.0], [4.0]]))
    assert list(found) == approx([-np.inf, stats.norm.logpdf(y, 0, 0.5).sum()])


def test_the_fast_softplus_is_numpys_logaddexp():
    x = np.r_[np.linspace(-40, 40, 1001), -800, 699, 701, 800, -np.inf, np.inf]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(elementwise.softplus(x), np.logaddexp(0, x), rtol=3e-13)
        assert elementwise.softplus(np.float64(-30)) == approx(np.exp(-30), rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (
            lambda a: pm.Censored("y", pm.HalfStudentT.dist(3, a), None, 9, observed=[1.0]),
            "no cdf for the distribution 'halfstudentt'. To censor",
        ),
        (lambda a: pm.Normal("y", a + pm.Normal.dist(), observed=[1.0]), "Give it a name"),
    ],
)
def test_an_error_of_pymcs_names_no_operation(likelihood, message):
    with pm.Model() as model:
        likelihood(pm.HalfNormal("a"))
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.fit({"m": model})
