"""Collectives on an MPI that refuses more than 100 bytes in a call, as an old one does 2 GiB."""

import numpy as np

import polyad as pa
from polyad import lax
from polyad.core import ranks


class Limited:
    def __init__(self, communicator):
        self.communicator = communicator

    def __getattr__(self, name):
        def call(*arguments):
            buffers = [x[0] if isinstance(x, list) else x for x in arguments]
            assert all(getattr(x, "nbytes", 0) <= 100 for x in buffers), f"too much for {name}"
            return getattr(self.communicator, name)(*arguments)

        return call


def collectives(x):
    moved = lax.all_to_all(x, "i", 0, 1), lax.all_gather(x, "i"), lax.ppermute(x, "i", [(0, 5), (4, 1)])
    return lax.psum(x, "i"), *moved, lax.all_gather(x[:, :0], "i"), lax.all_gather(x.real.astype("bfloat16"), "i")


pa.distributed.initialize()
ranks.MOST_BYTES, ranks.world()._all = 100, Limited(ranks.world()._all)
x, own = np.arange(6 * 6 * 17).reshape(6, 6, 17) * (1 + 2j), [slice(0, 2), slice(2, 6)][pa.process_index()]
for found, expected in zip(pa.pmap(collectives, "i")(x[own]), pa.vmap(collectives, axis_name="i")(x), strict=True):
    assert np.array_equal(found, expected[own])
print("agrees")
