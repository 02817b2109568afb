"""Figures other than a workload's time. A measure takes the number of rounds and yields `Result`s."""

from measures import cliffs, compiling, devices, ecosystem, loops, operators, overheads, scaling, sizes

MEASURES = {
    "warm-call": overheads.warm_call,
    "jit-again": overheads.jit_again,
    "eager": overheads.eager_gradient,
    "masks": overheads.masks,
    "import": overheads.importing,
    "interrupt": overheads.interrupt,
    "unrolled": compiling.unrolled,
    "large": compiling.four_times_the_program,
    "nested": compiling.nested_loops,
    "layers": compiling.many_layers,
    "warm-cache": compiling.warm_cache,
    "sum-memory": scaling.sum_memory,
    "threads": scaling.threads,
    "ranks": devices.ranks,
    "xla": devices.xla,
    "scan": loops.small_scan,
    "one-element": loops.one_element,
    "checkpoint": loops.checkpoint,
    "invertible": loops.invertible,
    "cliffs": cliffs.cliffs,
    "lengths": sizes.many_lengths,
    "ragged": sizes.ragged_rows,
    "symbolic": sizes.symbolic_axes,
    "adjoint": operators.adjoint,
    "layer": operators.layer,
    "sparse": operators.sparse_jacobian,
    "libraries": ecosystem.programs,
}
