"""Random numbers as pure functions of a key. Split a key to get more, and use each one once."""

# isort: skip_file
# fmt: off

from polyad.random.continuous import (
    cauchy, double_sided_maxwell, exponential, gumbel, laplace, logistic, lognormal, maxwell, normal, pareto,
    rayleigh, triangular, truncated_normal, uniform, wald, weibull_min,
)
from polyad.random.discrete import (
    bernoulli, binomial, categorical, choice, geometric, multinomial, permutation, poisson, rademacher, randint,
)
from polyad.random.gammas import ball, beta, chisquare, dirichlet, f, gamma, generalized_normal, loggamma, t
from polyad.random.keys import (
    PRNGKey, bits, clone, fold_in, key, key_data, key_dtype, key_impl, split, wrap_key_data,
)
from polyad.random.matrices import multivariate_normal, orthogonal

__all__ = [
    "PRNGKey", "ball", "bernoulli", "beta", "binomial", "bits", "categorical", "cauchy", "chisquare", "choice",
    "clone", "dirichlet", "double_sided_maxwell", "exponential", "f", "fold_in", "gamma", "generalized_normal",
    "geometric", "gumbel", "key", "key_data", "key_dtype", "key_impl", "laplace", "loggamma", "logistic",
    "lognormal", "maxwell", "multinomial", "multivariate_normal", "normal", "orthogonal", "pareto", "permutation",
    "poisson", "rademacher", "randint", "rayleigh", "split", "t", "triangular", "truncated_normal", "uniform",
    "wald", "weibull_min", "wrap_key_data",
]
