"""The names by which findings refer to parameters: those of a fit's table."""

from itertools import chain, product, repeat

from workbench.backends.pymc.graph.model_graph import ModelGraph


def coordinate_labels(graph: ModelGraph) -> list[str]:
    """A label for each coordinate of theta, such as ``coefficient[age]``.

    Where a transform mixes the elements, as a simplex's does, each gets the variable's name alone.
    """
    labels = []
    for (latent, span), shape in zip(graph.parameters.items(), graph.shapes, strict=True):
        name, size = reported_name(graph, latent), span.stop - span.start
        dims = chain(graph.model.named_vars_to_dims.get(latent, ()), repeat(None))
        coords = map(graph.model.coords.get, dims)
        axes = [range(n) if own is None else own for n, own in zip(shape, coords, strict=False)]
        cells = [f"{name}[{', '.join(map(str, cell))}]" for cell in product(*axes) if cell]
        transform = graph.model.rvs_to_transforms.get(graph.model[latent])
        elementwise = len(cells) == size and not getattr(transform, "ndim_supp", 0)
        labels += cells if elementwise else [name] * size
    return labels


def reported_name(graph: ModelGraph, latent: str) -> str:
    """The catalogue samples standardised forms, and reports each under the same dims."""
    dims = graph.model.named_vars_to_dims
    if "standardised" not in graph.latents or latent not in dims:
        return latent
    twins = (
        name
        for name, x in graph.deterministics.items()
        if dims.get(name) == dims[latent] and latent in graph.parents(x)
    )
    return next(twins, latent)
