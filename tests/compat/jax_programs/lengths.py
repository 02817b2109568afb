"""For the programs that check that a data set can change its length."""

import logging

import jax


def lengths():
    """Four of them, of which the last two must compile nothing."""
    compiles = []
    logging.getLogger("jax").addFilter(compiles.append)
    with jax.log_compiles():
        yield from (20, 31)
        assert compiles
        compiles.clear()
        yield from (42, 53)
    assert not compiles
