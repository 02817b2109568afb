"""The workloads that are natural in eager PyTorch, with its own fused layers where it has them."""

import numpy as np
import torch
from torch.nn import functional

import polyad as pa


def lse(x):
    largest = x.max()
    return largest + (x - largest).exp().sum().log()


def gmm(parameters, x, m, gamma):
    """Without the constant terms."""
    alpha, mu, q, l = (parameters[name] for name in ("alpha", "mu", "q", "l"))
    columns, rows = torch.triu_indices(x.shape[1], x.shape[1], 1)
    factors = torch.diag_embed(q.exp())
    factors[:, rows, columns] = l
    whitened = torch.einsum("kij,nkj->nki", factors, x[:, None, :] - mu)
    log_densities = alpha + q.sum(1) - whitened.square().sum(2) / 2
    data = log_densities.logsumexp(1).sum() - len(x) * alpha.logsumexp(0)
    return data + m * q.sum() - gamma**2 / 2 * (q.exp().square().sum() + l.square().sum())


def kmeans(centroids, points):
    gradient = torch.func.grad(lambda c: (points[:, None, :] - c).square().sum(2).min(1).values.sum())
    slope, curvature = torch.func.jvp(gradient, (centroids,), (torch.ones_like(centroids),))
    return slope / curvature


def curve_fit(parameters, t, y):
    amplitude, decay, frequency, phase, offset = parameters
    return functional.mse_loss(amplitude * (-decay * t).exp() * (frequency * t + phase).sin() + offset, y)


def forces(positions, masses):
    squared = (positions[:, None, :] - positions).square().sum(2)
    return -(masses[:, None] * masses / (squared + 1e-2).sqrt()).sum() / 2


def stencil(diffusivity, u, target, steps):
    for _ in range(steps):
        padded = functional.pad(u, (1, 1, 1, 1))
        laplacian = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * u
        u = u + 0.2 * (diffusivity * laplacian + 0.1 * u * (1 - u))
    return (u - target).square().sum()


def graph(features, weights, senders, receivers):
    for _ in range(2):
        messages = weights[:, None] * (features[senders] - features[receivers])
        features = features.index_add(0, receivers, messages).tanh()
    return features.square().sum()


def hvp(w, direction, x, y):
    gradient = torch.func.grad(lambda w: functional.softplus(-y * (x @ w)).mean() + 0.01 * w.square().sum())
    return torch.func.jvp(gradient, (w,), (direction,))[1]


def dense(layers, x, labels):
    for weights, bias in layers[:-1]:
        x = torch.addmm(bias, x, weights).tanh()
    weights, bias = layers[-1]
    return functional.cross_entropy(torch.addmm(bias, x, weights), labels)


def attention(weights, x, heads):
    normed = functional.layer_norm(x, x.shape[2:])
    q, k, v = ((normed @ weights[name]).unflatten(2, (heads, -1)).transpose(1, 2) for name in "qkv")
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    return (x + mixed.transpose(1, 2).flatten(2) @ weights["o"]).square().mean()


def gru(weights, hidden, sequence):
    cell = [weights["input"].T, weights["hidden"].T, weights["bias"], torch.zeros_like(weights["bias"])]
    return torch.gru(sequence, hidden[None], cell, True, 1, 0.0, True, False, False)[0].square().mean()


def _gradient(objective, count=1):
    """With respect to the first `count` arguments."""

    def prepare(*arguments):
        leaves = [leaf.requires_grad_() for leaf in pa.tree.leaves(arguments[:count])]
        return lambda: torch.autograd.grad(objective(*arguments), leaves)

    return prepare


def _as_is(derivative):
    return lambda *arguments: lambda: derivative(*arguments)


# By the name of the workload's module.
VERSIONS = {
    **{f.__name__: _gradient(f) for f in (lse, gmm, curve_fit, forces, stencil, dense, attention, gru)},
    "softmax": _gradient(functional.cross_entropy),
    "graph": _gradient(graph, count=2),
    "kmeans": _as_is(kmeans),
    "hvp": _as_is(hvp),
}


def call(workload):
    """A call without arguments."""
    tensors = pa.tree.map(lambda x: torch.tensor(x) if isinstance(x, np.ndarray) else x, workload.inputs())
    return VERSIONS[workload.module](*tensors)
