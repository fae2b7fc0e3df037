from .families.categorical import categorical as categorical
from .families.gamma import gamma as gamma
from .families.gaussian_classifier import gaussian_classifier as gaussian_classifier
from .families.linear import linear as linear
from .families.logistic import logistic as logistic
from .families.lognormal import lognormal as lognormal
from .families.negative_binomial import negative_binomial as negative_binomial
from .families.normal_mixture import normal_mixture as normal_mixture
from .families.ordinal import ordinal as ordinal
from .families.poisson import poisson as poisson
from .families.probit import probit as probit
from .families.student_t import student_t as student_t
from .families.zero_inflated import (
    zero_inflated_negative_binomial as zero_inflated_negative_binomial,
)
from .families.zero_inflated import zero_inflated_poisson as zero_inflated_poisson
