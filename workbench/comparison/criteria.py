"""Every criterion: its columns, how it is computed and shown, and the weights that it gives.

To add a criterion, write its function and give it an entry in ``CRITERIA``.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.comparison.evidence.bayes_factors import EvidenceScope, evidence_findings
from workbench.comparison.evidence.estimator import EvidenceEstimator, EvidenceOptions
from workbench.comparison.information_criteria import AicBic, information_criteria
from workbench.core.arguments import as_list, check_known
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Finding, Findings, serious_findings
from workbench.core.model import Adapter, HasDensity, require
from workbench.distributions.closed_form import CountDistribution

_LAPLACE_FAILURES = ("laplace-inaccurate", "laplace-unchecked")


class CriterionValues(NamedTuple):
    """One model's values by column, and what another model must share to be set beside them."""

    values: Mapping[str, float]
    findings: Findings = ()
    scope: EvidenceScope | None = None


@dataclass(frozen=True)
class Criterion:
    """One way to rank models.

    Attributes:
        panel: The printed table that it belongs to.
        columns: Each column's legend. The first holds the criterion itself.
        sign: 1 where higher is better, and −1 where lower is.
        compute: Gives one model's values. LOO and WAIC, which score all models at once, have none.
        places: The decimals of a column, where they are not 1. None rounds it by its error.
        label: What the verdict calls it, where the verdict sets it beside LOO.
        log_weight: Times the criterion, a model's log weight in an average. 0 gives no average.
        uses_prior: Whether that weight is multiplied by the prior probability of the model.
        estimator: For an evidence, the method of ``wb.evidence`` that it stands for.
    """

    panel: str
    columns: Mapping[str, str]
    sign: int
    compute: Callable[[Adapter, EvidenceOptions], CriterionValues] | None = None
    places: Mapping[str, int | None] = field(default_factory=dict)
    label: str = ""
    log_weight: float = 0
    uses_prior: bool = True
    estimator: str = ""

    @property
    def column(self) -> str:
        """The criterion's main column in the comparison's table."""
        return next(iter(self.columns))


def _penalised_fit(name: str, model: Adapter, options: EvidenceOptions) -> CriterionValues:
    fit, discrete = require(model, HasDensity, name.upper()), model.outcome.measure == ("mass",)

    def compute() -> AicBic:
        rows = len(model.outcome.index) - (_rows_without_trials(fit) if discrete else 0)
        return information_criteria(fit.density, fit.sample.chains, rows, discrete)

    found = model.remember("information criteria", compute)
    findings = (f for f in found.findings if name == "aicc" or f.code != "too-few-rows-for-aicc")
    scope = EvidenceScope(model.outcome.side)
    return CriterionValues({name: getattr(found, name)}, tuple(findings), scope)


def _rows_without_trials(fit: HasDensity) -> int:
    """How many counts can only be 0, and so are no observations."""
    if fit.outcome.classes is None and not fit.density.structure.discrete:
        with suppress(WorkbenchError):
            dist = fit.density.dist(fit.sample.theta[:1], np.arange(len(fit.outcome.index)))
            if isinstance(dist, CountDistribution):
                return int((dist.broadcast(dist.bounds()[1]) == 0).sum())
    return 0


def _evidence(model: Adapter, options: EvidenceOptions) -> CriterionValues:
    evidence = options.evidence(model)
    values = {"log_evidence": evidence.value, "mcse_evidence": evidence.mcse}
    return CriterionValues(values, evidence_findings([evidence]), evidence.scope)


def _if_normal(
    read: Callable[[EvidenceEstimator], dict[str, float]], model: Adapter, options: EvidenceOptions
) -> CriterionValues:
    """Laplace and MDL both take the posterior to be normal, and are left out if it isn't."""
    scope = options.evidence(model).scope
    try:
        findings = options.evidence(model, "laplace").findings
        failed = [f.message for f in serious_findings(findings) if f.code in _LAPLACE_FAILURES]
        cause = failed and f"{failed[0]} It and MDL are left out."
    except WorkbenchError as error:
        cause = f"{error} MDL is left out too."
    if cause:
        return CriterionValues({}, (Finding("no-laplace", "note", cause),), scope)
    return CriterionValues(read(options.estimator(model)), findings, scope)


def _laplace(estimator: EvidenceEstimator) -> dict[str, float]:
    return {"log_evidence_laplace": estimator.laplace.value}


def _mdl(estimator: EvidenceEstimator) -> dict[str, float]:
    bits = estimator.code_length
    return {"mdl": bits.model + bits.data, "mdl_model": bits.model, "mdl_data": bits.data}


# The table has its columns in this order.
CRITERIA = {
    "loo": Criterion(
        "Prediction",
        {"elpd": "nats ↑", "se": "", "elpd_diff": "to best", "dse": "", "p": "parameters"},
        sign=1,
    ),
    "waic": Criterion(
        "Prediction", {"elpd_waic": "nats ↑", "p_waic": "parameters"}, 1, label="WAIC"
    ),
    "aic": Criterion(
        "Penalised fit",
        {"aic": "deviance ↓"},
        sign=-1,
        compute=partial(_penalised_fit, "aic"),
        label="AIC",
        log_weight=-0.5,
        uses_prior=False,
    ),
    "aicc": Criterion("Penalised fit", {"aicc": "deviance ↓"}, -1, partial(_penalised_fit, "aicc")),
    "bic": Criterion(
        "Penalised fit",
        {"bic": "deviance ↓"},
        sign=-1,
        compute=partial(_penalised_fit, "bic"),
        label="BIC",
        log_weight=-0.5,
    ),
    "mdl": Criterion(
        "Penalised fit",
        {"mdl": "bits ↓", "mdl_model": "bits", "mdl_data": "bits"},
        sign=-1,
        compute=partial(_if_normal, _mdl),
        label="MDL",
    ),
    "laplace": Criterion(
        "Evidence",
        {"log_evidence_laplace": "nats ↑"},
        sign=1,
        compute=partial(_if_normal, _laplace),
        places={"log_evidence_laplace": 2},
        log_weight=1,
        estimator="laplace",
    ),
    "evidence": Criterion(
        "Evidence",
        {"log_evidence": "nats ↑", "mcse_evidence": "", "probability": "of model"},
        sign=1,
        compute=_evidence,
        places={"log_evidence": None, "mcse_evidence": None, "probability": 3},
        log_weight=1,
        estimator="auto",
    ),
}
# Models are ranked by the first of these that they have, and then by any other criterion.
PRIORITY = ("loo", "evidence", "waic", "laplace", "bic", "mdl", "aicc")


def check_criteria(criteria: str | Iterable[str] | None) -> list[str]:
    """The names of the criteria that the user asks for: by default, all."""
    wanted = list(CRITERIA) if criteria is None else as_list(criteria)
    check_known("criterion", wanted or ["given"], CRITERIA)
    return wanted
