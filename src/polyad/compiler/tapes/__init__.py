"""Keeping the tapes of a program within a budget, by running parts of its loops again.

This comes after every transformation, so one mechanism serves `vmap`, nested loops and derivatives of any order.

| Module | Its job |
| --- | --- |
| `sizes` | How much the tapes take |
| `guards` | The program as it is, which stops if they would take too much |
| `exposing` | Bringing the loop that makes a tape and those that read it into one block |
| `families` | Those loops, and the protocol by which a `Keeper` runs them |
| `segments`, `snapshots` | The two keepers |
| `planning` | Sharing out the budget, and choosing the keepers |
"""
