"""Check a sampler's settings against their limits, before any work."""

import os
from dataclasses import asdict, replace
from typing import Any

from workbench.backends.pymc.sampling.nuts import SamplerSettings
from workbench.core.arguments import check_choice, check_known, check_share, check_whole
from workbench.core.errors import WorkbenchError, plural

# Judgements, far past any need: they catch a slip of the keyboard.
_MOST_STEPS, _MOST_CHAINS = 10**7, 1000
# Measured on nutpie: for each step, warm-up too, it keeps theta and about 20 statistics, and its
# memory peaks at more than twice their size.
_STATISTICS, _BYTES_EACH = 20, 2 * 8


def sampler_settings(**settings: Any) -> SamplerSettings:
    """The sampler's settings, checked. R-hat and warm-up mean nothing on under 10 draws."""
    check_known("sampler setting", settings, asdict(SamplerSettings()))
    given = SamplerSettings(**settings)
    check_choice("sampler", given.sampler, ("nuts", "laplace"))
    accept = given.target_accept
    return replace(
        given,
        draws=check_whole("draws", given.draws, 10, _MOST_STEPS),
        chains=check_whole("chains", given.chains, 1, _MOST_CHAINS),
        tune=None if given.tune is None else check_whole("tune", given.tune, 10, _MOST_STEPS),
        target_accept=None if accept is None else check_share("target_accept", accept),
    )


def check_memory(sampling: SamplerSettings, parameters: int) -> None:
    """Refuse a run whose draws can't fit in memory. nutpie would end the whole process."""
    steps = sampling.draws + (sampling.tune or 0)
    needed, available = (
        sampling.chains * steps * (parameters + _STATISTICS) * _BYTES_EACH,
        _memory(),
    )
    if needed > available:
        raise WorkbenchError(
            f"{plural(sampling.chains, 'chain')} of {steps:,} steps for "
            f"{plural(parameters, 'parameter')} would take at least {needed / 1e9:,.1f} GB of "
            f"memory, and the limit here is {available / 1e9:,.1f} GB. Lower draws, tune or chains."
        )


def _memory() -> float:
    """The machine's memory in bytes, or this process's limit if that is lower."""
    if os.name != "posix":
        return float("inf")
    import resource  # Windows has no such module.

    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return physical if limit == resource.RLIM_INFINITY else min(physical, limit)
