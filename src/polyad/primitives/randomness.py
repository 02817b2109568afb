"""Counter-based hashes, and the one source of randomness that has a state.

The hashes are those of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3". They are
elementwise integer arithmetic on uint32 words, so they fuse and vectorise like any other.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from polyad.core.primitive import Effect, Primitive
from polyad.core.types import ArrayType
from polyad.core.values import NDArray, Value
from polyad.ir.tensors import Routine, Tensor, perform
from polyad.primitives.bits import shift_left, shift_right_logical
from polyad.primitives.elementwise import bitwise_xor, convert
from polyad.primitives.support import WithoutSlope

UINT32, UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)

_THREEFRY_ROTATIONS, _THREEFRY_PARITY = ((13, 15, 26, 6), (17, 29, 16, 24)), 0x1BD11BDA
_PHILOX_MULTIPLIERS, _PHILOX_KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)


def halves(x: Value) -> list[Value]:
    """The low and the high word of a uint64."""
    return [convert(x, UINT32), convert(shift_right_logical(x, 32), UINT32)]


def joined(low: Value, high: Value) -> Value:
    return convert(low, UINT64) | shift_left(convert(high, UINT64), 32)


def threefry(key: Sequence[Value], counter: Sequence[Value]) -> list[Value]:
    """Threefry-2x32 with 20 rounds: two words of key and two of counter give two words."""
    schedule = [*key, bitwise_xor(bitwise_xor(*key), _THREEFRY_PARITY)]
    x, y = counter[0] + key[0], counter[1] + key[1]
    for group in range(1, 6):
        for rotation in _THREEFRY_ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = bitwise_xor(shift_left(y, rotation) | shift_right_logical(y, 32 - rotation), x)
        x, y = x + schedule[group % 3], y + (schedule[(group + 1) % 3] + group)
    return [x, y]


def philox(key: Sequence[Value], counter: Sequence[Value]) -> list[Value]:
    """Philox-4x32 with 10 rounds: two words of key and four of counter give four words."""
    words = list(counter)
    for _ in range(10):
        low0, high0 = halves(convert(words[0], UINT64) * _PHILOX_MULTIPLIERS[0])
        low2, high2 = halves(convert(words[2], UINT64) * _PHILOX_MULTIPLIERS[1])
        mixed = bitwise_xor(high2, words[1]), bitwise_xor(high0, words[3])
        words = [bitwise_xor(mixed[0], key[0]), low2, bitwise_xor(mixed[1], key[1]), low0]
        key = [word + step for word, step in zip(key, _PHILOX_KEY_STEPS, strict=True)]
    return words


class FreshKey(WithoutSlope, Primitive):
    """Two uint64 words that differ on every run. The operands serve only to give each example its own."""

    effect = Effect.READS

    def infer(self, *operands: ArrayType) -> ArrayType:
        return ArrayType((2,), UINT64)

    def evaluate(self, *operands: NDArray) -> NDArray:
        return np.frombuffer(os.urandom(16), UINT64)

    def lower(self, *operands: Tensor) -> Tensor:
        return perform(Routine([], [Tensor((2,), UINT64)], "fresh_key"))[0]
