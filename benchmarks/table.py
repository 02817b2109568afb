"""Every workload against its rivals: steady time, first call and peak memory."""

import importlib

import in_c
from catalogue import WORKLOADS
from processes import first_run_memory, in_child, peak_growth
from results import Result, duration, listed, megabytes, speedup, times
from timing import geometric_mean, race

_WIDTHS = 12, 11, 10, 8, 10, 8, 11, 10, 8, 11, 10, 10


def _line(first, *cells):
    return first.ljust(_WIDTHS[0]) + "".join(map(str.rjust, cells, _WIDTHS[1:]))


HEADING = "\n".join(
    [
        f"{'':12}{'steady time':-^47} {'first call':-^28} {'peak memory':-^30}",
        _line("", "polyad", "JAX", "ratio", "PyTorch", "ratio", "polyad", "JAX", "ratio", "polyad", "JAX", "PyTorch"),
    ]
)


def _calls(name, rivals):
    workload = WORKLOADS[name]
    calls = {"polyad": workload.call("polyad")}
    if "jax" in rivals and workload.on_jax:
        calls["jax"] = workload.call("jax")
    if "torch" in rivals and workload.module in (in_torch := importlib.import_module("in_torch")).VERSIONS:
        calls["torch"] = in_torch.call(workload)
    if "c" in rivals and name in in_c.VERSIONS:
        calls["c"] = in_c.VERSIONS[name](*workload.inputs())
    return calls


def peak_memory(name, library):
    workload = WORKLOADS[name]
    if library == "torch":
        in_torch = importlib.import_module("in_torch")
        in_torch.call(WORKLOADS["kmeans"]._replace(sizes={"k": 2, "n": 4, "d": 2}))()  # It imports much on first use.
        return peak_growth(in_torch.call(workload))
    return first_run_memory(library, workload.source(library).derivative, workload.inputs(), workload.static())


def measure(name, rivals, weighed, rounds):
    """A row: seconds or bytes by library. `weighed` names the libraries whose memory is wanted."""
    first, steady = race(name, _calls(name, rivals), rounds)
    memory = {library: in_child(peak_memory, name, library) for library in weighed if library in steady}
    return {"sizes": WORKLOADS[name].sizes, "steady": steady, "first": first, "memory": memory}


def show(name, row):
    def cell(column, library, show=duration):
        return show(row[column][library]) if library in row[column] else "-"

    def against(column, library):
        return cell(column, library), cell(column, library, lambda x: times(x / row[column]["polyad"]))

    steady = cell("steady", "polyad"), *against("steady", "jax"), *against("steady", "torch")
    memory = (cell("memory", library, megabytes) for library in ("polyad", "jax", "torch"))
    return _line(name, *steady, cell("first", "polyad"), *against("first", "jax"), *memory)


def _compile_seconds(row, library):
    return row["first"][library] - row["steady"][library]


def summary(rows):
    def ratios(rival, seconds=lambda row, library: row["steady"][library]):
        both = {name: row for name, row in rows.items() if rival in row["steady"]}
        return {name: seconds(row, rival) / seconds(row, "polyad") for name, row in both.items()}

    def mean(name, ratios, target=None):
        return Result(name, geometric_mean(ratios.values()), target, detail=f"geometric mean of {len(ratios)}")

    if on_jax := ratios("jax"):
        yield mean("steady time, against JAX", on_jax, 3)
        worst = min(on_jax, key=on_jax.get)
        yield Result("steady time, against JAX, at worst", on_jax[worst], 0.9, detail=worst)
        yield mean("trace and compile, against JAX", ratios("jax", _compile_seconds), 3)
    if on_torch := ratios("torch"):
        yield mean("steady time, against PyTorch", on_torch)
    for name, title in ("lse", "gradient of logsumexp"), ("digits", "gradient of the demo's objective"):
        if name in on_jax:
            yield speedup(f"{title}, against JAX", rows[name]["steady"], target=1)


def against_c(rows):
    for name in filter(rows.__contains__, in_c.VERSIONS):
        title, seconds = f"{name}, in multiples of C's time on one thread", rows[name]["steady"]
        if "c" in seconds:
            pair = {"polyad": seconds["polyad"], "C": seconds["c"]}
            yield Result(title, seconds["polyad"] / seconds["c"], 1.5, at_most=True, detail=listed(pair))
        else:
            yield Result(title, None, 1.5, at_most=True, detail="" if in_c.compiler() else "no C compiler")
