"""PyMC and PyTensor, imported on first use, so that a saved model reads rows without them."""

from importlib import import_module
from typing import Any


class _LazyModule:
    """Unlike ``lazy_loader.load``, it is safe in threads, and leaves ``sys.modules`` alone."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Tools probe for these.
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


pm: Any = _LazyModule("pymc")
pt: Any = _LazyModule("pytensor.tensor")
graph: Any = _LazyModule("pytensor.graph")
