"""Choosing a sample of the combinations of some parameters, in which every value of every parameter still occurs."""

import hashlib
import math


def covering_sample(combinations, one_in):
    """The names of about one in `one_in` of the combinations, or of as many more as it takes to cover every value.

    `combinations` maps each name to a tuple with a value for each parameter. They are shuffled by a digest of their
    names, so every process chooses alike, and no stride can fall into step with a parameter.
    """
    shuffled = sorted(combinations, key=lambda name: hashlib.sha256(name.encode()).digest())
    values = {name: set(enumerate(combinations[name])) for name in shuffled}
    missing, chosen = set().union(*values.values()), set()
    # Those that bring the most new values go first, so that few are needed.
    for least in range(max(map(len, values.values()), default=0), 0, -1):
        for name in shuffled:
            if len(values[name] & missing) >= least:
                chosen.add(name)
                missing -= values[name]
    spare = max(math.ceil(len(shuffled) / one_in) - len(chosen), 0)
    return chosen.union([name for name in shuffled if name not in chosen][:spare])


def in_sample(request, one_in):
    """Whether this run of a parametrised test does its costly part: one in `one_in` do, and under --full all.

    The test must be marked, at least with `sampled(1)`, since that is how `make sweep` finds it.
    """
    assert request.node.get_closest_marker("sampled")
    return request.config.getoption("full") or max(request.node.callspec.indices.values()) % one_in == 0
