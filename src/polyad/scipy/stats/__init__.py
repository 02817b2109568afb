"""Probability distributions, and statistics of samples."""

# isort: skip_file
# fmt: off

import sys as _sys

from polyad.scipy.stats.bounded import beta, chi2, expon, gamma, pareto, truncnorm, uniform, wrapcauchy
from polyad.scipy.stats.discrete import bernoulli, betabinom, binom, geom, nbinom, poisson
from polyad.scipy.stats.kernel_density import gaussian_kde
from polyad.scipy.stats.multivariate import dirichlet, multinomial, multivariate_normal
from polyad.scipy.stats.summaries import mode, rankdata, sem
from polyad.scipy.stats.unbounded import cauchy, gennorm, gumbel_l, gumbel_r, laplace, logistic, norm, t, vonmises

__all__ = [
    "bernoulli", "beta", "betabinom", "binom", "cauchy", "chi2", "dirichlet", "expon", "gamma", "gaussian_kde",
    "gennorm", "geom", "gumbel_l", "gumbel_r", "laplace", "logistic", "mode", "multinomial", "multivariate_normal",
    "nbinom", "norm", "pareto", "poisson", "rankdata", "sem", "t", "truncnorm", "uniform", "vonmises", "wrapcauchy",
]

# In JAX a distribution is a module, so programs write `from jax.scipy.stats.norm import logpdf`.
_exported = {name: getattr(_sys.modules[__name__], name) for name in __all__}
_sys.modules.update({f"{__name__}.{name}": x for name, x in _exported.items() if not callable(x)})
