"""An estimate of the log of an integral: an evidence, or a prior's mass."""

from dataclasses import dataclass

import numpy as np

from workbench.core.findings import Finding, Findings, gather, serious_findings

# A judgement: past about 20% of the integral, the estimate of the error is itself unreliable.
MAX_RELIABLE_MCSE = 0.2


@dataclass(frozen=True)
class LogIntegral:
    """The log of an integral, with its Monte Carlo error."""

    value: float
    mcse: float
    findings: Findings = ()

    @property
    def reliable(self) -> bool:
        """Whether the value is finite, with no warning or error."""
        return bool(np.isfinite(self.value)) and not serious_findings(self.findings)

    def with_findings(self, *findings: Finding) -> "LogIntegral":
        """The same estimate with further findings."""
        return LogIntegral(self.value, self.mcse, gather(self.findings, findings))

    def multiply(self, other: "LogIntegral", power: int = 1) -> "LogIntegral":
        """Multiply by a power of another integral, whose Monte Carlo error is independent."""
        mcse = float(np.hypot(self.mcse, power * other.mcse))
        findings = gather(self.findings, other.findings)
        return LogIntegral(self.value + power * other.value, mcse, findings)
