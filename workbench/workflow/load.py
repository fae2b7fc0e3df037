"""``wb.load``: a saved study or policy, back from its file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.backends.candidate import as_candidates, with_pandas_data
from workbench.core.errors import WorkbenchError
from workbench.decision.losses.base import Loss
from workbench.decision.losses.risk_measures import RiskMeasure
from workbench.io.archive import FileName, check_path, name_file_in_errors, read
from workbench.io.policies import read_policy
from workbench.workflow.ensemble import Ensemble
from workbench.workflow.policy import Policy

if TYPE_CHECKING:
    from workbench.workflow.study import Study


def load(
    path: FileName,
    *,
    models: Mapping[str, Any] | None = None,
    data: Any = None,
    loss: Loss | None = None,
    risk: RiskMeasure | None = None,
) -> "Study | Policy":
    """Open a saved study or policy. Nothing is sampled.

    A file holds no code, and loading runs none from it. Catalogue models and built-in losses come
    back by themselves, and so do most PyMC models in a policy. Anything else that was written in
    Python must be given again, and must not differ.

    Args:
        path: The file that ``study.save`` or ``policy.save`` wrote.
        models: By name, each model that doesn't come back by itself, as given to ``wb.fit``.
        data: What the functions are built from. A study keeps a data frame by itself.
        loss: A policy's ``wb.losses.custom``.
        risk: A policy's ``wb.risk.utility``.

    Returns:
        The ``Study`` or the ``Policy``, which gives the same numbers as the one that was saved.

    Example:
        >>> study.save("study.nc")
        >>> list(wb.load("study.nc"))
        ['bmi', 'both']
    """
    file = check_path(path)
    manifest, archive = read(file)
    with name_file_in_errors(file):
        models, data = with_pandas_data(as_candidates(models) if models else {}, data)
        if manifest["kind"] == "policy":
            saved = read_policy(manifest, archive, models, data, loss, risk)
            ensemble = Ensemble(**vars(saved.ensemble), compared=None)
            return Policy(
                findings=saved.findings,
                ensemble=ensemble,
                loss=saved.loss,
                rules=saved.rules,
                summary=saved.summary,
                interventions=saved.interventions,
            )
        if manifest["kind"] != "study":
            raise WorkbenchError("It is one fit of a cache. Give its folder to wb.fit as cache=.")
        if loss is not None or risk is not None:
            raise WorkbenchError("It holds a study, which has no loss or risk. Leave them out.")
        from workbench.io.studies import read_study
        from workbench.workflow.study import Study  # It loads PyMC, which a policy may not need.

        contents = read_study(manifest, archive, models, data)
        return Study(findings=contents.findings, contents=contents)
