"""Tell nine speakers apart from utterances of different lengths, with a recurrent network and no padding.

The data are the Japanese Vowels of M. Kudo, J. Toyama and M. Shimbo (Pattern Recognition Letters 20, 1999), as
shipped with sktime. An utterance is 7 to 29 frames of 12 cepstral coefficients.
"""

import time

import numpy as np
from sktime.datasets import load_japanese_vowels

import polyad as pa
import polyad.numpy as pnp
from polyad import lax

FEATURES, HIDDEN, SPEAKERS = 12, 32, 9
STEPS, BATCH, RATE = 1000, 32, 0.1


def scores(w, frames):
    """One utterance, at its own length."""

    def step(state, frame):
        state = pnp.tanh(frame @ w["input"] + state @ w["state"] + w["bias"])
        return state, state

    _, states = lax.scan(step, pnp.zeros(HIDDEN), frames)
    return states.mean(axis=0) @ w["output"]


def surprise(w, frames, speaker):
    s = scores(w, frames)
    return pnp.log(pnp.exp(s - s.max()).sum()) + s.max() - s[speaker]


def loss(w, utterances, speakers):
    return pa.vmap(surprise, in_axes=(None, 0, 0))(w, utterances, speakers).mean()


@pa.jit
def descend(w, utterances, speakers):
    return pa.tree.map(lambda p, g: p - RATE * g, w, pa.grad(loss)(w, utterances, speakers))


def load(split):
    tables, labels = load_japanese_vowels(split, return_type="df-list")
    return [table.to_numpy() for table in tables], labels.astype(int) - 1


def main():
    (train, train_speakers), (test, test_speakers) = load("train"), load("test")
    mean, deviation = np.concatenate(train).mean(axis=0), np.concatenate(train).std(axis=0)
    train, test = ([(frames - mean) / deviation for frames in split] for split in (train, test))
    rng = np.random.default_rng(0)
    shapes = {"input": (FEATURES, HIDDEN), "state": (HIDDEN, HIDDEN), "bias": HIDDEN, "output": (HIDDEN, SPEAKERS)}
    w = {name: rng.normal(0, 0.1, shape) for name, shape in shapes.items()}

    start, totals = time.perf_counter(), set()
    for _ in range(STEPS):
        chosen = rng.choice(len(train), BATCH, replace=False)
        batch = pa.Ragged.from_list([train[k] for k in chosen])
        totals.add(len(batch.values))
        w = descend(w, batch, train_speakers[chosen])
    seconds = time.perf_counter() - start

    predicted = pa.vmap(scores, in_axes=(None, 0))(w, pa.Ragged.from_list(test)).argmax(axis=1)
    print(f"utterance lengths:  {min(map(len, train + test))} to {max(map(len, train + test))}")
    print(f"batch sizes:        {len(totals)} different numbers of frames")
    print(f"compiles:           {descend.stats().compiles} (0 when the code is in the disk cache)")
    print(f"held-out accuracy:  {np.mean(np.asarray(predicted) == test_speakers):.1%} of {len(test)} utterances")
    print(f"time:               {seconds:.2f} s for {STEPS} steps, compile included")


if __name__ == "__main__":
    main()
