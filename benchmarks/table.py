"""Every workload against its rivals: steady time, first call and peak memory."""

import importlib

import in_c
import old_jax
from catalogue import GROUPS, WORKLOADS
from processes import first_run_memory, in_child, peak_growth
from results import Result, duration, listed, megabytes, speedup, times
from timing import geometric_mean, race

# By group, the targets for the geometric means against JAX.
TARGETS = {"kernels": {"steady": 6, "first": 5}, "models": {"steady": 4.5, "first": 3.5}}
COLUMNS = {"steady": "steady time", "first": "first call"}
_WIDTHS = 13, 10, 10, 8, 10, 8, 10, 8, 11, 10, 8, 11, 10, 10


def _line(first, *cells):
    return first.ljust(_WIDTHS[0]) + "".join(map(str.rjust, cells, _WIDTHS[1:]))


def heading(group):
    steady = "polyad", "JAX", "ratio", old_jax.VERSION, "ratio", "PyTorch", "ratio"
    columns = _line(group, *steady, "polyad", "JAX", "ratio", "polyad", "JAX", "PyTorch")
    return f"{'':13}{'steady time':-^64} {'first call':-^28} {'peak memory':-^30}\n{columns}"


def _calls(name, rivals, worker):
    workload = WORKLOADS[name]
    calls = {"polyad": workload.call("polyad")}
    if "jax" in rivals and workload.on_jax:
        calls["jax"] = workload.call("jax")
    if worker and workload.on_jax:
        calls["old-jax"] = worker.prepare(workload.path(), workload.inputs(), workload.static())
    if "torch" in rivals and workload.module in (in_torch := importlib.import_module("in_torch")).VERSIONS:
        calls["torch"] = in_torch.call(workload)
    return calls


def peak_memory(name, library):
    workload = WORKLOADS[name]
    if library == "torch":
        in_torch = importlib.import_module("in_torch")
        in_torch.call(WORKLOADS["kmeans"]._replace(sizes={"k": 2, "n": 4, "d": 2}))()  # It imports much on first use.
        return peak_growth(in_torch.call(workload))
    return first_run_memory(library, workload.source(library).derivative, workload.inputs(), workload.static())


def measure(name, rivals, worker, weighed, rounds):
    """A row: seconds or bytes by library. `weighed` names the libraries whose memory is wanted."""
    first, steady = race(name, _calls(name, rivals, worker), rounds)
    memory = {library: in_child(peak_memory, name, library) for library in weighed if library in steady}
    group = next(group for group, names in GROUPS.items() if name in names)
    return {"group": group, "sizes": WORKLOADS[name].sizes, "steady": steady, "first": first, "memory": memory}


def show(name, row):
    def cell(column, library, show=duration):
        return show(row[column][library]) if library in row[column] else "-"

    def against(column, library):
        return cell(column, library), cell(column, library, lambda x: times(x / row[column]["polyad"]))

    steady = (
        cell("steady", "polyad"),
        *against("steady", "jax"),
        *against("steady", "old-jax"),
        *against("steady", "torch"),
    )
    memory = (cell("memory", library, megabytes) for library in ("polyad", "jax", "torch"))
    return _line(name, *steady, cell("first", "polyad"), *against("first", "jax"), *memory)


def _ratios(rows, rivals, column="steady"):
    """Against the fastest of the rivals, in each row that has them all."""
    timed = {name: row[column] for name, row in rows.items() if row[column].keys() >= {*rivals}}
    return {name: min(seconds[rival] for rival in rivals) / seconds["polyad"] for name, seconds in timed.items()}


def _overall(title, ratios, target=None):
    """The geometric mean. If that has a target, then no case may be under 1x either."""
    if ratios:
        yield Result(title, geometric_mean(ratios.values()), target, detail=f"geometric mean of {len(ratios)}")
    if ratios and target:
        worst = sorted(ratios, key=ratios.get)
        losses = {name: ratios[name] for name in worst if ratios[name] < 1}
        yield Result(f"{title}, at worst", ratios[worst[0]], 1, detail=listed(losses, times) or worst[0])


def summary(rows):
    groups = {group: {name: rows[name] for name in names if name in rows} for group, names in GROUPS.items()}
    for group, found in groups.items():
        for column, title in COLUMNS.items():
            yield from _overall(
                f"{group}, {title}, against JAX", _ratios(found, ["jax"], column), TARGETS[group][column]
            )
    for group, found in groups.items():
        yield from _overall(f"{group}, steady time, against the faster JAX", _ratios(found, ["jax", "old-jax"]))
    yield from _overall("steady time, against the faster JAX", _ratios(rows, ["jax", "old-jax"]), 3.3)
    yield from _overall("kernels, steady time, against PyTorch", _ratios(groups["kernels"], ["torch"]))
    for name in _ratios(groups["models"], ["torch"]):
        yield speedup(f"{name}, against PyTorch", rows[name]["steady"], "torch", target=1.1)
    for name, title in ("lse", "gradient of logsumexp"), ("digits", "gradient of the demo's objective"):
        if name in _ratios(rows, ["jax"]):
            yield speedup(f"{title}, against JAX", rows[name]["steady"], target=1)


def seconds_with_c(name, rounds):
    workload = WORKLOADS[name]
    return race(name, {"polyad": workload.call("polyad"), "C": in_c.VERSIONS[name](*workload.inputs())}, rounds)[1]


def against_c(name, rounds):
    """The C has one thread, so polyad runs in a process where it has one too."""
    title = f"{name}, in multiples of C's time, on one thread"
    if not in_c.compiler():
        yield Result(title, None, 1.25, at_most=True, detail="no C compiler")
        return
    seconds = in_child(seconds_with_c, name, rounds, POLYAD_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    yield Result(title, seconds["polyad"] / seconds["C"], 1.25, at_most=True, detail=listed(seconds))
