"""Prints what each optimiser, schedule and layer gives, for comparison with JAX."""

import json
import pickle

import jax
import numpy as np
from jax.example_libraries import optimizers, stax

found = {}
params = {"matrix": np.arange(6, dtype=np.float32).reshape(2, 3), "vector": [np.float32([1, -2, 0])]}
rate = optimizers.exponential_decay(0.1, 2, 0.5)
for name in "sgd", "momentum", "nesterov", "adagrad", "rmsprop", "rmsprop_momentum", "adam", "adamax", "sm3":
    init, update, get_params = getattr(optimizers, name)(rate, *[0.8] * (name != "sgd"))
    state = init(params)
    for i in range(3):
        gradients = jax.tree.map(lambda x: np.sin(3 * np.asarray(x)), get_params(state))
        state = update(i, optimizers.clip_grads(gradients, 1.5), state)
        state = optimizers.pack_optimizer_state(pickle.loads(pickle.dumps(optimizers.unpack_optimizer_state(state))))
    found[name] = get_params(state)

schedules = [
    optimizers.inverse_time_decay(1, 2, 0.5),
    optimizers.inverse_time_decay(1, 2, 0.5, staircase=True),
    optimizers.polynomial_decay(1, 4, 0.5, 2),
    optimizers.piecewise_constant([1, 3], [1, 2, 3]),
]
found["schedules"] = [[schedule(i) for i in range(6)] for schedule in schedules]

activations = [
    stax.Elu, stax.Exp, stax.Gelu, stax.Identity, stax.LeakyRelu, stax.LogSoftmax, stax.Relu, stax.Selu, stax.Sigmoid,
    stax.Softmax, stax.Softplus, stax.Tanh,
]  # fmt: skip
networks = {
    "images": stax.serial(
        stax.Conv(3, (2, 2), padding="SAME"),
        stax.BatchNorm(),
        stax.ConvTranspose(2, (2, 3), (2, 1)),
        stax.FanOut(3),
        stax.parallel(*(pool((3, 2), (2, 2), "SAME") for pool in (stax.MaxPool, stax.SumPool, stax.AvgPool))),
        stax.FanInSum,
        stax.GeneralConv(("NCHW", "OIHW", "NCHW"), 2, (2, 1)),
        stax.Flatten,
        stax.Dropout(0.75),
    ),
    "rows": stax.serial(
        stax.Flatten,
        stax.shape_dependent(lambda shape: stax.Dense(shape[1] // 10)),
        stax.FanOut(len(activations)),
        stax.parallel(*activations),
        stax.FanInConcat(),
    ),
}
x = np.cos(np.arange(120, dtype=np.float32)).reshape(2, 5, 4, 3)
for name, (init, apply) in networks.items():
    shape, weights = init(jax.random.key(0), x.shape)
    found[name] = shape, weights, jax.jit(apply)(weights, x, rng=jax.random.key(1))
found["any batch"] = stax.Conv1DTranspose(2, (3,))[0](jax.random.key(0), (-1, 5, 3))

print(json.dumps({name: [np.asarray(x).tolist() for x in jax.tree.leaves(tree)] for name, tree in found.items()}))
