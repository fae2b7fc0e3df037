"""A catalogue of plain PyMC models, by formula.

The public names are listed in ``__init__.pyi``. They load on first use, and PyMC with them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
