"""Coefficients whose prior scale is learnt: those of smooths, and those under the horseshoe.

Each is Normal(0, s), and the data alone would estimate it with some standard error e. The
non-centred form, b / s, samples well only where s < e, and the centred form only where s > e. So b
is sampled in units of (1/s² + 1/e²)^(−1/2), which is about its posterior sd given s, and moves from
the one form to the other as s grows. The model is the same for any e, so a rough one will do.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.errors import WorkbenchError, plural
from workbench_models.formulas.design import Design
from workbench_models.formulas.stored import StoredValue
from workbench_models.lazy_pymc import pm, pt
from workbench_models.priors import random_variables as rv
from workbench_models.priors.specification import DefaultPrior, ModelPriors, PriorSpec
from workbench_models.terms.parameterisation import RoughEta
from workbench_models.terms.smoothness_modes import find_smoothness_modes

# A judgement. The tail is heavy, since a curve of many waves needs an sd far above its own height.
SMOOTH_SD_PRIOR = "HalfStudentT(3, {scale})"
_SLAB_SD = 2.5  # That of the slopes' default prior, which large coefficients therefore keep.
_LOCAL_SCALE = "local_scale"


def learn_noise(
    design: Design, centred: Floats, rough: RoughEta, priors: ModelPriors
) -> dict[str, Any]:
    """The noise on η, and what the rows say of each column, as JSON. Empty if no scale is learnt.

    ``centred`` is the design matrix, less its means.
    """
    if not (design.penalised.any() or priors.has_horseshoe):
        return {}
    columns, y = centred @ design.prior_cholesky(), rough.values
    sd = max(0 if rough.is_stand_in else _residual_sd(columns, y), rough.least_sd) or 1.0
    information = ((columns / sd) ** 2).sum(axis=0).tolist()
    noise = {"sd": sd, "is_sigma": rough.has_sigma, "rows": len(y), "information": information}
    if (penalised := design.penalised_columns()) and np.ptp(y):
        # For two classes, this is the working response of logistic regression.
        y = y * sd / y.std() if rough.is_stand_in else y
        smooths = {t: (own, priors.resolve(_sd_prior(t, priors))) for t, own in penalised.items()}
        noise |= find_smoothness_modes(columns, y, rough.least_sd, smooths)
    return {"noise": noise}


def _sd_prior(term: str, priors: ModelPriors) -> DefaultPrior:
    return DefaultPrior(f"sd({term})", SMOOTH_SD_PRIOR.format(scale=priors.eta_scale), "positive")


def _residual_sd(columns: Floats, y: Floats) -> float:
    """The noise that forward selection leaves. Unlike least squares, it works with few rows."""
    rows, width = columns.shape
    covariance = np.cov(columns, y, rowvar=False)
    rounding = 1e-12 * np.diag(covariance) + np.finfo(float).tiny
    for _ in range(min(width, rows // 2)):
        variances = np.abs(np.diag(covariance)) + rounding
        best = np.argmax(gains := (covariance[-1] / np.sqrt(variances))[:-1] ** 2)
        # The best of this many columns of pure noise gains about 2 log(width) / rows of the rest.
        if rows * gains[best] <= 2 * np.log(width) * variances[-1]:
            break
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
    return float(np.sqrt(max(covariance[-1, -1], 1e-12 * y.var())))


def has_horseshoe(effects: tuple[str, ...]) -> bool:
    """Whether the model with these pooled variables has a horseshoe prior."""
    return any(name.endswith(_LOCAL_SCALE) for name in effects)


class LearntScales:
    """The standardised coefficients whose prior scale is a parameter. A term's columns share one.

    Args:
        smooths: The penalised columns of each term that has any.
        sparse: The columns of each term that takes the horseshoe.
        horseshoe: Its prior, or None if there are no such terms.
        noise: What ``learn_noise`` found.

    Attributes:
        columns: Where the coefficients lie in the design, in the order of ``define``.
        effects: The variables that are pooled by a fitted prior.
        needs_sigma: Whether ``define`` needs the family's sigma.
    """

    def __init__(
        self,
        design: Design,
        smooths: Mapping[str, list[int]],
        sparse: Mapping[str, list[int]],
        horseshoe: PriorSpec | None,
        noise: StoredValue,
        priors: ModelPriors,
        prefix: str,
    ) -> None:
        self._prefix, self._scale = prefix, priors.evaluate(priors.eta_scale)
        self._smooths, self._sparse = list(smooths), list(sparse)
        terms = [*smooths.values(), *sparse.values()]
        self.columns = [column for columns in terms for column in columns]
        self._names = [design.names[column] for column in self.columns]
        self._owners = np.repeat(np.arange(len(terms)), [len(columns) for columns in terms])
        information = noise["information"].as_array(len(design.names))
        rows, sd = noise["rows"].as_type(int), noise["sd"].as_array()
        noise.require((information >= 0).all() and rows > 0 and sd > 0)
        self._information = information[self.columns] * self._scale**2
        self._noise = sd
        self._sd_priors = [priors.declare(_sd_prior(prefix + term, priors)) for term in smooths]
        self._start = self._read_start(noise["start"], len(design.names))
        self.effects = (f"{prefix}shrunk", *([prefix + _LOCAL_SCALE] if sparse else []))
        self.needs_sigma = bool(sparse) and noise["is_sigma"].as_type(bool)
        if horseshoe:
            # Piironen and Vehtari's (2017) choice, at which about that many terms escape shrinkage.
            odds = _expected_odds(horseshoe, len(sparse))
            self._global_scale = odds / np.sqrt(rows) * (1 if self.needs_sigma else sd)
            priors.outcome_dependent += [] if self.needs_sigma else [f"{prefix}slopes"]
            priors.descriptions[f"{prefix}slopes"] = (
                f"{horseshoe} of {len(sparse)} terms, global scale "
                f"HalfCauchy({self._global_scale:.3g}{' sigma' * self.needs_sigma})"
            )

    def define(self, contrast: tuple[str, ...], sigma: rv.Tensor) -> rv.Tensor:
        """Add the scales and the coefficients to the model in context, and return the latter.

        Args:
            contrast: The dimension of the classes, if each has coefficients of its own.
            sigma: The family's sigma, if ``needs_sigma``.
        """
        prefix, variances = self._prefix, []
        sds, shrunk = (None, None) if contrast else self._start
        if self._smooths:
            smooths = rv.add_dimension(f"{prefix}smooth", self._smooths)
            sd = rv.random_vector(f"{prefix}smooth_sd", self._sd_priors, (smooths,), sds)
            variances.append((sd / self._scale) ** 2)
        if self._sparse:
            typical = self._global_scale * (sigma if self.needs_sigma else 1)
            tau = pm.HalfCauchy(f"{prefix}global_scale", typical)
            terms = rv.add_dimension(f"{prefix}sparse_term", self._sparse)
            local = pm.HalfCauchy(prefix + _LOCAL_SCALE, 1, dims=terms)
            variances.append(1 / ((tau / self._scale * local) ** -2 + _SLAB_SD**-2))
        variance = pt.concatenate(variances)[self._owners]
        information = self._information
        if self.needs_sigma:
            # Warm-up starts from a sigma far above the noise, where the rows say much less. Near
            # the noise this hardly moves, so it doesn't tie the coefficients to sigma.
            information = information / pt.sqrt(1 + (sigma / (2 * self._noise)) ** 4)
        ratio = pt.sqrt(1 + variance * information)  # Of the prior's sd to the posterior's.
        unit = pt.sqrt(variance) / ratio
        if contrast:
            ratio, unit = ratio[:, None], unit[:, None]
        dims = (rv.add_dimension(f"{prefix}shrunk_term", self._names), *contrast)
        return unit * pm.Normal(self.effects[0], 0, ratio, dims=dims, initval=shrunk)

    def _read_start(self, start: StoredValue, width: int) -> tuple[Floats | None, Floats | None]:
        """Where the smooths' sds and ``shrunk`` start, if the sds have more than one mode."""
        if start.value is None:
            return None, None
        sds = start["sds"].as_array(len(self._smooths))
        start.require((sds > 0).all())
        coefficients = start["coefficients"].as_array(width)[self.columns] / self._scale
        own = self._owners < len(sds)
        precision = (self._scale / sds[self._owners * own]) ** 2 + self._information
        return sds, own * coefficients * np.sqrt(precision)


def _expected_odds(horseshoe: PriorSpec, terms: int) -> float:
    """The odds that a term matters."""
    [expected] = horseshoe.values
    if expected >= terms:
        raise WorkbenchError(
            f"{horseshoe} expects too many terms to matter: the formula has "
            f"{plural(terms, 'term')} for it to shrink. Expect fewer than that, or if all of them "
            "matter, keep the default prior."
        )
    return expected / (terms - expected)
