"""One table of cases and one list of laws. A new primitive adds a case, and a new transformation adds a law."""

from laws import arrays, control, indexing, internal, linalg, notation, rules, scalars, sparse, special

CASES = [*scalars.CASES, *arrays.CASES, *indexing.CASES, *internal.CASES, *control.CASES, *rules.CASES, *linalg.CASES]
CASES += [*special.CASES, *notation.CASES, *sparse.CASES]
