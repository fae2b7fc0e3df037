"""What the report says of the ranking, of each model and of a policy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from workbench.checks.replications import posterior_check
from workbench.comparison.cv.ranking import Ranking
from workbench.comparison.cv.scores import Loo, Score
from workbench.core.errors import WorkbenchError
from workbench.core.findings import Findings, gather
from workbench.core.model import Adapter, HasDescription, HasDraws
from workbench.decision.analysis.assessment import Assessment
from workbench.decision.losses.within import HorizonLoss
from workbench.decision.printing import count_tables
from workbench.decision.result import Decisions
from workbench.display.fits import fit_view
from workbench.display.result import Result
from workbench.display.tables import Table
from workbench.evaluation.evaluate import evaluate
from workbench.predictive.predictive import Predictive
from workbench.report.pictures import Picture, plot_weights, render_picture

# A check simulates 1,000 outcomes for each, which past this would hold the report up for minutes.
MOST_CHECKED_VALUES = 100_000


@dataclass
class Subsection:
    """A heading, over paragraphs, tables, named definitions, code and pictures."""

    title: str
    parts: Sequence[str | Table] = ()
    definitions: Mapping[str, str] = field(default_factory=dict)
    code: str = ""
    pictures: Sequence[Picture] = ()
    findings: Findings = ()


@dataclass(frozen=True)
class Section:
    """A model's part of the report, or the policy's."""

    title: str
    blocks: list[Subsection]

    @property
    def findings(self) -> Findings:
        return gather(*(block.findings for block in self.blocks))


def ranking_pictures(table: pd.DataFrame, ranking: Ranking | None) -> list[Picture]:
    """The gaps between the models' scores, and their weights, where there are several."""
    pictures = []
    if ranking and len(ranking.scores) > 1:
        caption = "How far each model predicts worse than the best."
        pictures.append(render_picture(ranking.plot, caption, 0.6 + 0.4 * len(ranking.scores)))
    weights = table.filter(items=["stacking", "probability"])
    weights = weights.dropna(axis=1, how="all").dropna(how="all")
    if len(weights) > 1:
        caption = "Each model's weight in an average."
        pictures.append(
            render_picture(partial(plot_weights, weights), caption, 0.6 + 0.4 * len(weights))
        )
    return pictures


def diagnostics_table(models: Mapping[str, Adapter], scores: Mapping[str, Score]) -> Table | None:
    """One row for each model, with the columns that any of them has."""
    rows = {name: m.diagnose() if isinstance(m, HasDraws) else {} for name, m in models.items()}
    for name, score in scores.items():
        if isinstance(score, Loo):
            rows[name]["largest Pareto k"] = score.pareto_k.max()
        rows[name]["unreliable scores"] = (~score.table["reliable"]).sum()
    frame = pd.DataFrame(list(rows.values()), list(rows), dtype=float).dropna(axis=1, how="all")
    places = dict.fromkeys(frame, 0) | {"largest R-hat": 3, "largest Pareto k": 2}
    return None if frame.empty else Table(frame, places=places, most=len(frame))


def model_section(model: Adapter, score: Score | None, seed: int) -> Section:
    """The model, its posterior, its predictive check and its score, as far as it has them."""
    if isinstance(model, HasDescription) and not isinstance(model, HasDraws):
        about = model.describe()
        blocks = [Subsection("Model", fit_view(model).parts, about.priors, about.code)]
    elif isinstance(model, HasDescription):
        about = model.describe()
        blocks = [
            Subsection("Model and priors", about.paragraphs, about.priors, about.code),
            Subsection("Posterior", fit_view(model).parts),
            _predictive_check(model, seed),
        ]
    else:
        blocks = [Subsection("", [f"Its priors are unknown, as it {model.limitation}"])]
    if score is not None:
        caption = "Each row's influence." if isinstance(score, Loo) else "Each held-out score."
        drawn = [render_picture(score.plot, caption)]
        blocks.append(Subsection("Cross-validation", score.view().parts, pictures=drawn))
    return Section(model.name, blocks)


def policy_section(
    policy: Result,
    assessment: Assessment | str,
    held_out: Decisions | None,
    rows: Predictive | None,
) -> Section:
    """A policy's cost, rule and calibration. An ``assessment`` in words says why there is none."""
    rule = Subsection("Rule", policy.view().parts, findings=policy.findings)
    if isinstance(assessment, str):
        return Section("Policy", [Subsection("Cost", [f"It is not known. {assessment}"]), rule])
    view, counts = (
        assessment.view(),
        () if held_out is None else count_tables(held_out.solution, held_out.table),
    )
    cost = Subsection(
        "Cost", [f"{view.title}.", *view.parts, *counts], findings=assessment.findings
    )
    loss = None if held_out is None else held_out.solution.problem.bound.loss
    horizon = loss.horizon if isinstance(loss, HorizonLoss) else None
    return Section("Policy", [cost, rule, _calibration(rows, horizon)])


def _predictive_check(model: Adapter, seed: int) -> Subsection:
    title = "Posterior predictive check"
    if model.outcome.values.size > MOST_CHECKED_VALUES:
        return Subsection(title, [f"Past {MOST_CHECKED_VALUES:,} rows, call wb.predictive_check."])
    try:
        check = posterior_check(model, {}, seed)
    except WorkbenchError as error:
        return Subsection(title, [str(error)])
    drawn = render_picture(check.plot, "The data, and data that the model makes up.")
    return Subsection(title, check.view().parts, pictures=[drawn], findings=check.findings)


def _calibration(held_out: Predictive | None, horizon: float | None) -> Subsection:
    if held_out is None:
        lacking = "A loaded policy holds no rows to check this on. Make the policy from the study."
        return Subsection("Calibration", [lacking])
    try:
        scores = evaluate(held_out, horizon=horizon)
    except WorkbenchError as error:
        return Subsection("Calibration", [f"It is not known. {error}"])
    if scores.regression is None:
        plots = {
            "calibration": "If the probabilities are right, the curve follows the diagonal.",
            "roc": "How well the probabilities tell the classes apart.",
        }
    else:
        plots = {"pit": "If the predictions are right, the outcomes' ranks among them are even."}
        if scores.survival is not None:
            plots = {
                "calibration": "If the risks are right, the curve follows the diagonal."
            } | plots
        elif scores.regression.coverage is not None:
            plots["coverage"] = "How often the predictive intervals held the outcome."
    pictures = [
        render_picture(partial(scores.plot, kind), text, 4.0) for kind, text in plots.items()
    ]
    view = (scores.calibration or scores).view()
    parts = [f"Each row is predicted without its own outcome. {view.title}.", *view.parts]
    return Subsection("Calibration", parts, pictures=pictures, findings=scores.findings)
