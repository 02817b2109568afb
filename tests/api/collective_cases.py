"""Functions of a replica's matrix, whose sides are multiples of 6, and of a shared vector. `lax` is ours or JAX's."""

CASES = {
    "psum": lambda lax, x, w: lax.psum(x * w, "i") * x,
    "pmean of a tree": lambda lax, x, w: x - sum(lax.pmean((x**2, w), "i")),
    "pmax and pmin": lambda lax, x, w: x * (lax.pmax(lax.stop_gradient(x), "i") - lax.pmin(lax.stop_gradient(x), "i")),
    "axis_index": lambda lax, x, w: x * w * lax.axis_index("i") + lax.psum(1, "i"),
    "all_gather": lambda lax, x, w: lax.all_gather(x * w, "i", axis=1) * x[:, None],
    "all_gather, tiled": lambda lax, x, w: lax.all_gather(x, "i", axis=1, tiled=True) * x[0, 0],
    "psum_scatter": lambda lax, x, w: lax.psum_scatter(x * w, "i"),
    "psum_scatter, tiled": lambda lax, x, w: lax.psum_scatter(x**2, "i", scatter_dimension=1, tiled=True),
    "all_to_all": lambda lax, x, w: lax.all_to_all(x * w, "i", 0, 0),
    "all_to_all, tiled": lambda lax, x, w: lax.all_to_all(x**2, "i", 1, 0, tiled=True),
    "ppermute": lambda lax, x, w: x * lax.ppermute(x * w, "i", [(k, (k + 2) % 6) for k in range(6)]),
    "in a loop": lambda lax, x, w: lax.scan(lambda c, row: (c * lax.pmean(row * c, "i") + w, c), x[0], x)[1],
    "in a branch": lambda lax, x, w: lax.cond(w[0] > 0, lambda: lax.psum(x * w, "i") * x, lambda: x),
    "beside a loop": lambda lax, x, w: lax.psum(lax.fori_loop(0, 3, lambda k, c: c * w + x, x), "i") + x,
}
REPLICAS, SHAPE = 6, (6, 12)
