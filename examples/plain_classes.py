"""A small network and its optimiser as ordinary Python classes, trained on handwritten digits.

Nothing is registered and there is no base class. The data is the UCI set of E. Alpaydin and C. Kaynak, as
scikit-learn ships it.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_digits

import polyad as pa
import polyad.numpy as pnp
from polyad import nn, objects


class Dense:
    def __init__(self, rng, inputs, outputs, activation=None):
        self.weights = rng.normal(0, inputs**-0.5, (inputs, outputs))
        self.bias = np.zeros(outputs)
        self.activation = activation

    def __call__(self, x):
        y = x @ self.weights + self.bias
        return self.activation(y) if self.activation else y


@dataclass
class Network:
    layers: list[Dense]

    @pa.jit
    def __call__(self, x):
        for layer in self.layers:
            x = layer(x)
        return x

    def loss(self, images, labels):
        return -pnp.take_along_axis(nn.log_softmax(self(images)), labels[:, None], axis=1).mean()


@dataclass
class Momentum:
    model: Network
    velocity: Network
    rate: float = 0.1

    @pa.jit
    def step(self, images, labels):
        gradient = pa.grad(Network.loss)(self.model, images, labels)
        velocity = objects.map(lambda v, g: 0.9 * v - self.rate * g, self.velocity, gradient)
        return Momentum(objects.map(pnp.add, self.model, velocity), velocity, self.rate)


def main():
    rng, (images, labels) = np.random.default_rng(0), load_digits(return_X_y=True)
    images, (test, train) = images / 16, np.split(rng.permutation(len(labels)), [397])
    model = Network([Dense(rng, 64, 48, nn.relu), Dense(rng, 48, 10)])
    trainer = Momentum(model, objects.map(np.zeros_like, model))
    for epoch in range(30):
        trainer.rate = 0.1 * 0.95**epoch  # A float is data, so changing it compiles nothing.
        for batch in rng.permutation(train).reshape(-1, 50):
            trainer = trainer.step(images[batch], labels[batch])
    predicted = trainer.model(images[test]).argmax(1)
    print(f"held-out accuracy: {100 * float((predicted == labels[test]).mean()):.1f}%")
    print(f"compiles: {Momentum.step.stats().compiles}")


if __name__ == "__main__":
    main()
