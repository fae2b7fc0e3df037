"""Posterior draws with nothing to compile, for models with a few continuous parameters."""

import numpy as np
from scipy import special, stats


def independence_metropolis(log_density, start, rng, chains=2, draws=1500):
    """Chains × draws × parameters, from a t proposal that is first fitted to the density."""
    proposal = adapt_proposal(log_density, start, rng)
    theta, log_weights = propose(log_density, proposal, chains * draws)
    kept = [rng.choice(len(theta), p=special.softmax(log_weights))]
    for position, threshold in enumerate(-rng.exponential(size=len(theta))):
        accepted = log_weights[position] - log_weights[kept[-1]] > threshold
        kept.append(position if accepted else kept[-1])
    return theta[kept[1:]].reshape(chains, draws, -1)


def adapt_proposal(log_density, start, rng):
    """Population Monte Carlo, with the weights clipped so that 60 points always count."""
    proposal = stats.multivariate_t(start, 0.1 * np.eye(len(start)), df=7, seed=rng)
    for _ in range(8):
        theta, log_weights = propose(log_density, proposal, 1000)
        weights = special.softmax(np.minimum(log_weights, np.sort(log_weights)[-60]))
        shape = np.cov(theta.T, aweights=weights)
        proposal = stats.multivariate_t(weights @ theta, shape, df=7, seed=rng)
    return proposal


def propose(log_density, proposal, count):
    theta = proposal.rvs(count)
    return theta, finite(log_density(theta)) - proposal.logpdf(theta)


def finite(log_density):
    """NaN marks an invalid point. So does +inf, where a truncated family's mass has underflowed."""
    return np.where(np.isfinite(log_density), log_density, -1e4)
