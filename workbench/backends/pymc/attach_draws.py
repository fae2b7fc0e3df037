"""Make a fitted model, of the right kind, from a prepared one and its draws."""

from collections.abc import Mapping

from workbench.backends.pymc.bart.variables import sums_of_trees
from workbench.backends.pymc.catalogue_fit import CatalogueFit
from workbench.backends.pymc.density.labels import coordinate_labels
from workbench.backends.pymc.distribution.checks import outcome_findings
from workbench.backends.pymc.fitted import PyMCFit
from workbench.backends.pymc.hand_written_fit import BartFit, HandWrittenFit
from workbench.backends.pymc.prepared import PreparedModel
from workbench.core.arrays import Floats
from workbench.core.density import PosteriorSample
from workbench.core.errors import plural
from workbench.core.findings import Finding, attribute_to, gather
from workbench_models.recipes import BuiltModel
from workbench_models.smooth_findings import smooth_findings


def attach_draws(
    model: PreparedModel, sample: PosteriorSample, stats: Mapping[str, Floats]
) -> PyMCFit:
    """The fitted model, with the findings of its draws and of any missing outcomes."""
    targets = {target.name for target in model.density.likelihood.targets}
    notes = [
        Finding(
            "missing-outcomes",
            "note",
            f"{missing.name!r} is missing in {plural(int((~missing.is_observed).sum()), 'row')}, "
            "which every score leaves out. To impute them, predict those rows.",
        )
        for missing in model.density.graph.missing.values()
        if missing.name in targets
    ]
    notes += outcome_findings(model.density.graph, sample.theta[0])
    if isinstance(model.built, BuiltModel) and model.built.effects:  # A smooth is one of them.
        labels = coordinate_labels(model.density.graph)
        notes += smooth_findings(model.built, labels, sample.theta)
    parts = model.init_fields()
    parts["findings"] = attribute_to(
        model.name, gather(sample.findings, notes, model.density.likelihood.findings)
    )
    kind = HandWrittenFit if model.built is None else CatalogueFit
    if trees := sums_of_trees(model.density.graph, sample):
        kind, model.density.graph.sums_of_trees = BartFit, trees
    parts.update(sample=sample, stats=stats)
    return kind(**parts)
