"""Figures other than a workload's time. A measure takes the number of rounds and yields `Result`s."""

from measures import devices, ecosystem, loops, operators, overheads, scaling, sizes

MEASURES = {
    "warm-call": overheads.warm_call,
    "eager": overheads.eager_gradient,
    "masks": overheads.masks,
    "import": overheads.importing,
    "interrupt": overheads.interrupt,
    "unrolled": scaling.unrolled,
    "large": scaling.four_times_the_program,
    "sum-memory": scaling.sum_memory,
    "threads": scaling.threads,
    "ranks": devices.ranks,
    "xla": devices.xla,
    "scan": loops.small_scan,
    "one-element": loops.one_element,
    "checkpoint": loops.checkpoint,
    "invertible": loops.invertible,
    "lengths": sizes.many_lengths,
    "ragged": sizes.ragged_rows,
    "symbolic": sizes.symbolic_axes,
    "adjoint": operators.adjoint,
    "layer": operators.layer,
    "sparse": operators.sparse_jacobian,
    "libraries": ecosystem.programs,
}
