from . import cv as cv
from . import frequentist as frequentist
from . import losses as losses
from . import metrics as metrics
from . import risk as risk
from .core.errors import WorkbenchError as WorkbenchError
from .core.findings import Finding as Finding
from .core.predictive import Predictive as Predictive
from .decision.class_conditional import bayes_rule as bayes_rule
from .decision.deciding import decide as decide
from .decision.information import value_of_information as value_of_information
from .evaluation.summary import evaluate as evaluate
from .study.all_subsets import subsets as subsets
from .study.candidate import Candidate as Candidate
from .study.checking import predictive_check as predictive_check
from .study.comparing import compare as compare
from .study.fitting import fit as fit
from .study.model_evidence import evidence as evidence
from .study.scoring import loo as loo
from .study.scoring import waic as waic
from .study.storage import load as load

__version__: str
