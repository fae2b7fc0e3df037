"""Run the checks on one seed's model, and say how each ended."""

import warnings

import numpy as np

import workbench as wb
from harness.checks import Mismatch, NoReference
from harness.example import Example

FAILURES = ("silent mismatch", "crash")
RESULTS = ("agrees", "refused", "warned", *FAILURES, "no reference")


def run_checks(seed, checks):
    """Each check's name, result and details. There are none where PyMC can't build the model."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            example = Example(seed)
        except NotImplementedError:  # The family has no cdf to censor or truncate by.
            return []
        except TypeError as error:  # Or its cdf takes only one value at a time.
            if "expects a scalar value" not in str(error):
                raise
            return []
        return [(check.__name__, *run_check(check, example)) for check in checks]


def run_check(check, example):
    try:
        check(example)
    except NoReference:
        return "no reference", ""
    except Mismatch as mismatch:
        codes = [finding.code for finding in mismatch.findings]
        return ("warned", f"{mismatch}: {codes}") if codes else ("silent mismatch", str(mismatch))
    except wb.WorkbenchError as error:
        unforeseen = error.__cause__ and "could not be fitted" in str(error)
        return "crash" if unforeseen else "refused", str(error)
    except Exception as error:
        return "crash", repr(error)
    return "agrees", ""
