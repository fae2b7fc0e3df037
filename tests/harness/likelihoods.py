"""Every PyMC likelihood, given a linear predictor ``eta`` and a learnt ``s`` near 1.

Each entry gives the distribution's arguments, and its key is the class's name.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.math import exp, sigmoid

ROWS = 50
NEIGHBOURS = np.eye(ROWS, k=1) + np.eye(ROWS, k=-1)
CUTPOINTS = np.array([-1.0, 0.2, 1.1])
CORRELATION = np.array([[1.0, 0.5, 0.2], [0.5, 1.0, 0.5], [0.2, 0.5, 1.0]])

CONTINUOUS = {
    "AsymmetricLaplace": lambda eta, s: {"kappa": 1.5, "mu": eta, "b": s},
    "Beta": lambda eta, s: {"mu": sigmoid(eta), "nu": 4 * s},
    "Cauchy": lambda eta, s: {"alpha": eta, "beta": s},
    "ChiSquared": lambda eta, s: {"nu": 2 + s * exp(eta)},
    "ExGaussian": lambda eta, s: {"mu": eta, "sigma": 0.7, "nu": s},
    "Exponential": lambda eta, s: {"lam": s * exp(eta)},
    "Gamma": lambda eta, s: {"alpha": 2 * s, "beta": exp(eta)},
    "Gumbel": lambda eta, s: {"mu": eta, "beta": s},
    "HalfCauchy": lambda eta, s: {"beta": s * exp(eta)},
    "HalfNormal": lambda eta, s: {"sigma": s * exp(eta)},
    "HalfStudentT": lambda eta, s: {"nu": 4 + s, "sigma": exp(eta)},
    "InverseGamma": lambda eta, s: {"alpha": 4 + s, "beta": exp(eta)},
    "Kumaraswamy": lambda eta, s: {"a": 2 * exp(eta), "b": 2 * s},
    "Laplace": lambda eta, s: {"mu": eta, "b": s},
    "LogNormal": lambda eta, s: {"mu": eta, "sigma": s / 2},
    "Logistic": lambda eta, s: {"mu": eta, "s": s},
    "LogitNormal": lambda eta, s: {"mu": eta, "sigma": s},
    "Moyal": lambda eta, s: {"mu": eta, "sigma": s},
    "Normal": lambda eta, s: {"mu": eta, "tau": s},
    "Pareto": lambda eta, s: {"alpha": 4 + s * exp(eta), "m": 1.5},
    "Rice": lambda eta, s: {"nu": 2 * exp(eta), "sigma": s},
    "SkewNormal": lambda eta, s: {"alpha": 2, "mu": eta, "sigma": s},
    "SkewStudentT": lambda eta, s: {"a": 3 + s, "b": 3, "mu": eta, "sigma": 1},
    "StudentT": lambda eta, s: {"nu": 4 + s, "mu": eta, "sigma": s},
    "Triangular": lambda eta, s: {"lower": -1, "upper": 3, "c": 4 * sigmoid(s * eta) - 1},
    "TruncatedNormal": lambda eta, s: {"mu": eta, "sigma": s, "lower": -1, "upper": 2},
    "Uniform": lambda eta, s: {"lower": 0, "upper": 5 + sigmoid(s * eta)},
    "VonMises": lambda eta, s: {"mu": pt.arctan(eta), "kappa": 2 * s},
    "Wald": lambda eta, s: {"mu": exp(eta), "lam": 3 * s},
    "Weibull": lambda eta, s: {"alpha": 1.5 * s, "beta": exp(eta)},
}

COUNTS = {
    "BetaBinomial": lambda eta, s: {"n": 12, "alpha": 2 * exp(eta), "beta": 2 * s},
    "Binomial": lambda eta, s: {"n": 12, "logit_p": s * eta},
    "DiscreteWeibull": lambda eta, s: {"q": sigmoid(2 + eta), "beta": 1.3 * s},
    "Geometric": lambda eta, s: {"p": sigmoid(s * eta - 1)},
    "NegativeBinomial": lambda eta, s: {"mu": 5 * exp(eta), "alpha": 3 * s},
    "Poisson": lambda eta, s: {"mu": 5 * s * exp(eta)},
}

# The rest are used as they stand: PyMC can't censor or truncate them.
COMPOUND = {
    "Bernoulli": lambda eta, s: {"logit_p": s * eta},
    "Categorical": lambda eta, s: {"logit_p": columns(eta, s)},
    "HurdleGamma": lambda eta, s: {"psi": sigmoid(1 + eta), "alpha": 2 * s, "beta": exp(eta)},
    "HurdleLogNormal": lambda eta, s: {"psi": sigmoid(1 + eta), "mu": eta, "sigma": s / 2},
    "HurdleNegativeBinomial": lambda eta, s: {"psi": 0.7, "mu": 4 * exp(eta), "alpha": 3 * s},
    "HurdlePoisson": lambda eta, s: {"psi": sigmoid(s), "mu": 3 * exp(eta)},
    "NormalMixture": lambda eta, s: {"w": [0.2, 0.3, 0.5], "mu": columns(eta, 3), "sigma": s},
    "OrderedLogistic": lambda eta, s: {"eta": eta, "cutpoints": s * CUTPOINTS},
    "OrderedProbit": lambda eta, s: {"eta": eta, "cutpoints": CUTPOINTS, "sigma": s},
    "ZeroInflatedBinomial": lambda eta, s: {"psi": sigmoid(s), "n": 9, "p": sigmoid(eta)},
    "ZeroInflatedNegativeBinomial": lambda eta, s: {"psi": 0.7, "mu": 4 * exp(eta), "alpha": 3 * s},
    "ZeroInflatedPoisson": lambda eta, s: {"psi": sigmoid(s), "mu": 4 * exp(eta)},
}

# These have whole-number parameters, so they are mixed with a Poisson that learns.
FIXED = {
    "DiracDelta": lambda eta, s: {"c": 2},
    "DiscreteUniform": lambda eta, s: {"lower": 0, "upper": 9},
    "HyperGeometric": lambda eta, s: {"N": 30, "k": 12, "n": 9},
}

MULTIVARIATE = {
    "Dirichlet": lambda eta, s: {"a": 3 * exp(columns(eta, s))},
    "DirichletMultinomial": lambda eta, s: {"n": 9, "a": 3 * exp(columns(eta, s))},
    "KroneckerNormal": lambda eta, s: {"mu": columns(eta, s), "covs": [CORRELATION, np.eye(1)]},
    "Multinomial": lambda eta, s: {"n": 9, "p": pm.math.softmax(columns(eta, s), axis=-1)},
    "MvNormal": lambda eta, s: {"mu": columns(eta, 1), "cov": s * CORRELATION},
    "MvStudentT": lambda eta, s: {"nu": 4 + s, "mu": columns(eta, 1), "scale": CORRELATION},
    "OrderedMultinomial": lambda eta, s: {"eta": eta, "cutpoints": s * CUTPOINTS, "n": 9},
    "StickBreakingWeights": lambda eta, s: {"alpha": 2 * s * exp(eta), "K": 2},
    "Wishart": lambda eta, s: {"nu": 6, "V": (s * exp(eta))[:, None, None] * CORRELATION},
    "ZeroSumNormal": lambda eta, s: {"sigma": (s * exp(eta))[:, None], "support_shape": (3,)},
}

# One joint distribution holds all the rows, and so has one value of the predictor.
JOINT = {
    "AR": lambda eta, s: {"rho": pt.stack([pt.tanh(eta) / 2, 0.2]), "sigma": s, **start(2)},
    "CAR": lambda eta, s: {"mu": eta * np.ones(ROWS), "W": NEIGHBOURS, "alpha": 0.7, "tau": s},
    "EulerMaruyama": lambda eta, s: {
        "dt": 0.1,
        "sde_fn": lambda x, level, s: (level - x, s),
        "sde_pars": (eta, s),
        **start(),
    },
    "GARCH11": lambda eta, s: {
        "omega": s,
        "alpha_1": sigmoid(eta) / 2,
        "beta_1": 0.3,
        "initial_vol": 1.0,
        "steps": ROWS - 1,
    },
    "GaussianRandomWalk": lambda eta, s: {"mu": eta, "sigma": s, **start()},
    "MatrixNormal": lambda eta, s: {
        "mu": eta * np.ones((ROWS, 3)),
        "rowcov": s * np.eye(ROWS) + 0.2 * s * NEIGHBOURS,
        "colcov": CORRELATION,
    },
    "MvGaussianRandomWalk": lambda eta, s: vector_walk(eta, s) | {"cov": CORRELATION},
    "MvStudentTRandomWalk": lambda eta, s: vector_walk(eta, s) | {"scale": CORRELATION, "nu": 6},
    "RandomWalk": lambda eta, s: {"innovation_dist": pm.Laplace.dist(eta, s), **start()},
}

LIKELIHOODS = CONTINUOUS | COUNTS | COMPOUND | FIXED | MULTIVARIATE | JOINT


def columns(eta, s):
    return pt.stack([eta, -eta, s + 0 * eta], axis=-1)


def start(*lags):
    return {"init_dist": pm.Normal.dist(0, 1, shape=lags), "steps": ROWS - max([1, *lags])}


def vector_walk(eta, s):
    first = pm.MvNormal.dist(np.zeros(3), CORRELATION)
    return {"mu": columns(eta, s), "init_dist": first, "shape": (ROWS, 3)}
