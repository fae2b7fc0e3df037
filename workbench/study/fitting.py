"""``wb.fit``: take models to posteriors."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

from workbench.core.errors import WorkbenchError
from workbench.core.findings import Finding, gathered
from workbench.core.seeds import derived
from workbench.display.progress import Board, board
from workbench.inference.handed_in import adopted
from workbench.inference.nuts import Progress, Sampling
from workbench.inference.posterior import Unfitted
from workbench.inference.sampling import Drawn, draw, prepare
from workbench.study.fitted import Fit
from workbench.study.reading import candidates, checked, complete_rows, naming, read
from workbench.study.running import Settings, fresh_seed, spread
from workbench.study.studies import Study


def fit(
    models: Mapping[str, Any],
    data: Any = None,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    target_accept: float | None = None,
    sampler: Literal["nuts", "laplace"] = "nuts",
    missing: Literal["refuse", "drop"] = "refuse",
    seed: int | None = None,
    progress: bool = True,
    executor: Any = None,
    cache: str | PathLike[str] | None = None,
) -> Study:
    """Sample each model's posterior, and give a mapping from name to ``Fit``.

    Bad input is refused before anything is sampled. A model that then fails becomes a finding,
    and the others go on.

    Args:
        models: By name, a ``pm.Model``, a function from the data to one, a catalogue model or
            a ``Candidate``.
        data: What functions and catalogue models are built from.
        draws: For each chain, after ``tune`` steps of warm-up.
        target_accept: By default 0.8, and 0.95 on a second run if the first had a few divergences.
        sampler: ``"laplace"`` is much faster for large regular models, and falls back to NUTS.
        missing: ``"drop"`` leaves out, from every model, the rows that lack a value any needs.
        executor: A ``concurrent.futures`` executor or a Dask ``Client``, to spread the work over.
        cache: A folder that keeps finished fits, so that only new or changed models are sampled.
    """
    settings = Settings(fresh_seed() if seed is None else seed, executor, progress)
    sampling = checked(Sampling(draws, tune, chains, target_accept, sampler))
    given = candidates(models)
    if missing not in ("refuse", "drop"):
        raise WorkbenchError(f"missing must be 'refuse' or 'drop', not {missing!r}.")
    data, notes = complete_rows(given, data) if missing == "drop" else (data, ())
    shown_models, ready = {}, {}
    results: dict[str, Drawn | Finding] = {}
    for name, candidate in given.items():
        try:
            with naming(name):
                shown_models[name], ready[name] = read(
                    name, candidate, data, sampling, derived(settings.seed, name)
                )
                if candidate.posterior is not None:
                    results[name] = adopted(ready[name].density, candidate.posterior)
        except WorkbenchError:
            raise
        except Exception as error:
            results[name] = _failure(name, error)
    with board(progress) as shown:
        pending = [ready[name] for name in given if name not in results]
        for model in pending:
            shown.show(model.name, 0, "waiting")
        for name, result in (
            _here(pending, shown) if executor is None else _elsewhere(pending, executor)
        ):
            results[name] = result
            shown.show(name, 1, "failed" if isinstance(result, Finding) else "done")
    fits, failures = {}, {}
    for name, candidate in given.items():
        if isinstance(result := results[name], Finding):
            failures[name] = result
        else:
            posterior = ready[name].with_draws(*result)
            fits[name] = Fit(
                name=name,
                model=shown_models[name],
                findings=gathered(posterior.findings, notes),
                _candidate=replace(candidate, posterior=None),
                _posterior=posterior,
                _settings=settings,
            )
    if not fits:
        raise WorkbenchError(
            " ".join(f"Model {name!r}: {why.message}" for name, why in failures.items())
        )
    findings = gathered(failures.values(), *(one.findings for one in fits.values()))
    return Study(findings=findings, _fits=fits, _failures=failures, _settings=settings, _data=data)


def _here(models: list[Unfitted], shown: Board) -> Iterator[tuple[str, Drawn | Finding]]:
    """Compile each model while the one before it samples."""
    stop = threading.Event()

    def sampled(model: Unfitted) -> tuple[str, Drawn | Finding]:
        def progress(share: float) -> None:
            if stop.is_set():
                raise KeyboardInterrupt
            shown.show(model.name, share, "sampling")

        progress(0)
        return model.name, _sampled(model, progress)

    running: set[Future[tuple[str, Drawn | Finding]]] = set()
    with ThreadPoolExecutor(1) as sampler:
        try:
            for model in models:
                shown.show(model.name, 0, "compiling")
                try:
                    prepare(model.density, model.sampling)
                except Exception as error:
                    yield model.name, _failure(model.name, error)
                else:
                    shown.show(model.name, 0, "waiting")
                    running.add(sampler.submit(sampled, model))
                for future in [future for future in running if future.done()]:
                    running.remove(future)
                    yield future.result()
            yield from (future.result() for future in as_completed(running))
        finally:
            stop.set()


def _elsewhere(models: list[Unfitted], executor: Any) -> Iterator[tuple[str, Drawn | Finding]]:
    return ((models[i].name, result) for i, result in spread(executor, _sampled, models))


def _sampled(model: Unfitted, progress: Progress = lambda share: None) -> Drawn | Finding:
    try:
        return draw(model.density, model.sampling, model.seed, progress=progress)
    except Exception as error:
        return _failure(model.name, error)


def _failure(name: str, error: Exception) -> Finding:
    lines = str(error).strip().splitlines() or [""]
    cause = lines[0] if isinstance(error, WorkbenchError) else f"{type(error).__name__}: {lines[0]}"
    return Finding("fit-failed", "error", f"It could not be fitted. {cause}", name)
