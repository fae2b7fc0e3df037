"""Let ``pickle``, ``joblib`` and ``copy.deepcopy`` take results, which hold closures and locks.

A result hands any pickler one string of bytes, which cloudpickle makes of all that it holds.
"""

import io
import pickle
import sys
import threading
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, singledispatch
from types import FunctionType
from typing import Any, Self

import cloudpickle

from workbench.core.errors import WorkbenchError
from workbench.parallel.graph_lock import GRAPH_LOCK

_PACKAGES = ("workbench", "workbench_models")
_VALUES = (type(None), int, float, str, bytes, tuple, type, FunctionType)  # Identity is no matter.


class Picklable:
    """An immutable object that any pickler can take, whatever closures it holds."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return restore, (_dump(self, None), _versions())

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: Any) -> Any:
        functions: list[Any] = []  # As in any deep copy, the user's functions are shared.
        return _load(_dump(self, functions), functions)


def restore(pickled: bytes, versions: str) -> Any:
    """Unpickle a ``Picklable``. Its closures are bytecode, which only the same versions can run."""
    if versions != _versions():
        raise WorkbenchError(
            f"This was pickled under {versions}, and can't be read under {_versions()}. To keep a "
            "study or a policy across versions, use its save()."
        )
    return _load(pickled, [])


@singledispatch
def reduce_part(part: Any, seen: set[Any]) -> Any:
    """How to pickle one object within a result, as ``__reduce__`` says it, or ``NotImplemented``.

    Backends register their own types. ``seen`` is theirs to use, and lasts for one pickle.
    """
    return NotImplemented


@reduce_part.register(Picklable)
def without_caches(part: Any, seen: set[Any]) -> Any:
    """Pickle an object's attributes, less its cached properties."""
    kind, state = type(part), part.__getstate__() or {}
    kept = {k: x for k, x in state.items() if not isinstance(getattr(kind, k, 0), cached_property)}
    return object.__new__, (kind,), kept


@reduce_part.register(type(threading.Lock()))
@reduce_part.register(type(threading.RLock()))
def _released(lock: Any, seen: set[Any]) -> Any:
    return _new_lock, (isinstance(lock, type(GRAPH_LOCK)),)


def _new_lock(reentrant: bool) -> Any:
    return threading.RLock() if reentrant else threading.Lock()


@reduce_part.register(type(cache(len)))
def _emptied(function: Any, seen: set[Any]) -> Any:
    is_local = "<" in getattr(function, "__qualname__", "<") or function.__module__ == "__main__"
    if not is_local:
        return NotImplemented
    return _with_cache, (function.__wrapped__, function.cache_parameters())


def _with_cache(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, functions: list[Any] | None) -> None:
        super().__init__(file)
        self._globals, self._functions, self._seen = _own_globals(), functions, set[Any]()
        self.latest: Any = None

    def persistent_id(self, part: Any) -> Any:
        self.latest = part
        is_foreign = type(part) is FunctionType and not _is_own(part.__module__)
        if is_foreign and self._functions is not None:
            self._functions.append(part)
            return len(self._functions) - 1
        return self._globals.get(id(part))

    def reducer_override(self, part: Any) -> Any:
        found = reduce_part.dispatch(type(part))(part, self._seen)
        return super().reducer_override(part) if found is NotImplemented else found


def _dump(result: Picklable, functions: list[Any] | None) -> bytes:
    pickler = _Pickler(file := io.BytesIO(), functions)
    try:
        with GRAPH_LOCK:
            pickler.dump(result)
    except Exception as error:
        raise WorkbenchError(
            f"This {type(result).__name__} can't be pickled, as it holds a "
            f"{type(pickler.latest).__name__} ({error}). Look for it among the variables that your "
            "model, loss or function refers to, and make it inside the function instead."
        ) from error
    return file.getvalue()


def _load(pickled: bytes, functions: list[Any]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: Any) -> Any:
            return functions[key] if isinstance(key, int) else self.find_class(*key)

    with GRAPH_LOCK:
        return Unpickler(io.BytesIO(pickled)).load()


def _own_globals() -> dict[int, tuple[str, str]]:
    """Where each of our constants and private globals lives, by its id.

    They go by name, so that ``risk is NEUTRAL`` still holds, and no lock or cache is doubled.
    Python lists modules as they finish loading, so the first to hold an object made it.
    """
    found: dict[int, tuple[str, str]] = {}
    for module in filter(_is_own, list(sys.modules)):
        for name, value in list(vars(sys.modules[module]).items()):
            is_private = name.startswith("_") and not name.startswith("__")
            if (name.isupper() or is_private) and not isinstance(value, _VALUES):
                found.setdefault(id(value), (module, name))
    return found


def _is_own(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _PACKAGES


def _versions() -> str:
    python = "{}.{}".format(*sys.version_info)
    return f"Python {python} and bayes-workbench {sys.modules['workbench'].__version__}"
