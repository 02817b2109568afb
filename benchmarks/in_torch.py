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


def transformer(parameters, tokens, heads):
    def dense(x, w, b):
        return functional.linear(x, w.T, b)

    def normed(x, scale, bias):
        return functional.layer_norm(x, scale.shape, scale, bias)

    x = functional.embedding(tokens[:, :-1], parameters["embedding"]) + parameters["position"]
    for layer in parameters["layers"]:
        q, k, v = dense(normed(x, *layer["norm1"]), *layer["qkv"]).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + dense(mixed.transpose(1, 2).flatten(2), *layer["out"])
        hidden = functional.gelu(dense(normed(x, *layer["norm2"]), *layer["up"]), approximate="tanh")
        x = x + dense(hidden, *layer["down"])
    logits = functional.linear(normed(x, *parameters["norm"]), parameters["embedding"])
    return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten().long())


def convnet(parameters, x, labels):
    x = x.permute(0, 3, 1, 2)  # The same memory, which PyTorch calls channels-last.
    for w, b in parameters["convolutions"]:
        w = w.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        x = functional.max_pool2d(functional.conv2d(x, w, b, padding=1).relu(), 2)
    (w1, b1), (w2, b2) = parameters["head"]
    hidden = torch.addmm(b1, x.permute(0, 2, 3, 1).flatten(1), w1).relu()
    return functional.cross_entropy(torch.addmm(b2, hidden, w2), labels.long())


def batched_lstm(parameters, sequence, labels):
    """`torch.lstm` is what `nn.LSTM` calls."""
    (w, b), u, (w_out, b_out) = parameters["input"], parameters["hidden"], parameters["output"]
    cell, zeros = (
        [w.T.contiguous(), u.T.contiguous(), b, torch.zeros_like(b)],
        torch.zeros(1, sequence.shape[1], len(u)),
    )
    hidden = torch.lstm(sequence, (zeros, zeros), cell, True, 1, 0.0, True, False, False)[0]
    return functional.cross_entropy(torch.addmm(b_out, hidden.flatten(0, 1), w_out), labels.flatten().long())


def _gradient(objective, count=1, with_value=False):
    """With respect to the first `count` arguments."""

    def prepare(*arguments):
        leaves = [leaf.requires_grad_() for leaf in pa.tree.leaves(arguments[:count])]

        def call():
            value = objective(*arguments)
            gradient = torch.autograd.grad(value, leaves)
            return (value.detach(), gradient) if with_value else gradient

        return call

    return prepare


def _as_is(derivative):
    return lambda *arguments: lambda: derivative(*arguments)


# By the name of the workload's module.
VERSIONS = {
    **{f.__name__: _gradient(f) for f in (lse, gmm, curve_fit, forces, stencil, dense, attention, gru)},
    **{f.__name__: _gradient(f, with_value=True) for f in (transformer, convnet, batched_lstm)},
    "softmax": _gradient(functional.cross_entropy),
    "graph": _gradient(graph, count=2),
    "kmeans": _as_is(kmeans),
    "hvp": _as_is(hvp),
}


def call(workload):
    """A call without arguments."""
    tensors = pa.tree.map(lambda x: torch.tensor(x) if isinstance(x, np.ndarray) else x, workload.inputs())
    return VERSIONS[workload.module](*tensors)
