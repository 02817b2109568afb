"""Find a saddle point by descending through an ascent."""

import numpy as np

import polyad.numpy as pnp

from .descent import argmax, argmin

STATIC = (1,)


def payoff(a, b):
    return pnp.sum(a**2) - pnp.sum(b**2)


def derivative(start, modes):
    outer, inner = modes

    def reply(a, mode):
        return argmax(lambda b: payoff(a, b), start, mode)

    a = argmin(lambda a: payoff(a, reply(a, inner)), start, outer)
    return pnp.concatenate([a, reply(a, outer)])


def inputs(rng, modes):
    return np.ones(2), modes
