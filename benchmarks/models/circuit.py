"""The energy of a variational quantum circuit and its gradient, on a state vector, with a Python loop over gates."""

import numpy as np

import polyad as pa
import polyad.numpy as pnp

CNOT = np.eye(4, dtype=complex)[[0, 1, 3, 2]].reshape(2, 2, 2, 2)
Z = np.diag([1, -1 + 0j])


def ry(angle):
    c, s = pnp.cos(angle / 2), pnp.sin(angle / 2)
    return pnp.array([[c, -s], [s, c]], dtype=complex)


def rz(angle):
    return pnp.diag(pnp.exp(0.5j * angle * pnp.array([-1, 1])))


def apply(gate, state, *wires):
    count = len(wires)
    state = pnp.tensordot(gate, state, (tuple(range(count, 2 * count)), wires))
    return pnp.moveaxis(state, tuple(range(count)), wires)


def energy(angles):
    qubits = angles.shape[1]
    state = pnp.zeros(2**qubits, complex).at[0].set(1).reshape((2,) * qubits)
    for layer in angles:
        for wire in range(qubits):
            state = apply(rz(layer[wire, 1]) @ ry(layer[wire, 0]), state, wire)
        for wire in range(qubits - 1):
            state = apply(CNOT, state, wire, wire + 1)
    return sum(pnp.vdot(state, apply(Z, state, wire)).real for wire in range(qubits))


derivative = pa.value_and_grad(energy)


def inputs(rng, qubits, layers):
    return (rng.uniform(0, np.pi, (layers, qubits, 2)),)
