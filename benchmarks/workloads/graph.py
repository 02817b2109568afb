"""Two rounds of message passing along the weighted edges of a graph."""

import polyad as pa
import polyad.numpy as pnp


def objective(features, weights, senders, receivers):
    for _ in range(2):
        messages = weights[:, None] * (features[senders] - features[receivers])
        features = pnp.tanh(features.at[receivers].add(messages))
    return pnp.sum(features**2)


derivative = pa.grad(objective, argnums=(0, 1))


def inputs(rng, nodes, edges, width):
    return rng.normal(size=(nodes, width)), rng.random(edges) / 10, *rng.integers(0, nodes, (2, edges))
