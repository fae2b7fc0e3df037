"""One decision for all, and what information is worth. Normal gains give closed forms."""

import numpy as np
from scipy import special

import workbench as wb
from works import cases
from works.timing import Line, timed, work

MEAN, PARAMETERS = 0.5, 10  # Acting gains this, plus the sum of so many standard normals.


def worth(variance):
    """The value of learning a part of the gain that has this variance."""
    z = MEAN / np.sqrt(variance)
    return np.sqrt(variance / (2 * np.pi)) * np.exp(-z * z / 2) - MEAN * special.ndtr(-z)


def gains(draws):
    x = np.random.default_rng(0).normal(size=(draws, PARAMETERS))
    return x, {"wait": 0, "act": MEAN + x.sum(axis=1)}


@work(100_000, "draw")
def choose(draws):
    _, by_action = gains(draws)
    seconds, found = timed(lambda: wb.choose(by_action, gains=True).value_of_information())
    yield Line("with its EVPI", seconds, abs(found.value - worth(PARAMETERS)), 4 * found.mcse)


@work(10_000, "draw", least=1000)
def information(draws):
    x, by_action = gains(draws)
    choice = wb.choose(by_action, gains=True)
    for count in (1, 5):
        seconds, found = timed(choice.value_of_information, {"x": x[:, :count]})
        yield Line(f"EVPPI of {count}", seconds, abs(found.value - worth(count)), 4 * found.mcse)

    sizes = np.array([1, 4, 16])
    seconds, study = timed(
        choice.value_of_study, lambda n, rng: rng.normal(x[:, 0], n**-0.5), sizes
    )
    error = np.abs(study.table.value - worth(sizes / (sizes + 1))).max()
    yield Line("EVSI of three sizes", seconds, error, 4 * study.table.mcse.max())


@work(100, least=5)
def value_of_data(rows):
    """No closed form is at hand. benchmarks/value_of_data.py checks it against refits."""
    policy, new = cases.ensemble("ill").policy(cases.TRIAGE), cases.people(rows)[cases.INPUTS]
    yield Line("of 100 further rows", timed(policy.value_of_data, 100, new)[0])
