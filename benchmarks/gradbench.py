"""Polyad as a tool for the GradBench suite: one JSON request per line in, and one answer per line out."""

import functools
import json
import sys
import time
import traceback
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from libraries import load, own_arrays

import polyad as pa


def reals(x):
    return np.array(x, float)


def lists(result, _):
    return pa.tree.map(lambda x: x.tolist(), result)


def flat(result, _):
    return result.ravel().tolist()


class Function(NamedTuple):
    """A function of the workload's module, and how to get from a request to its arguments and from its result."""

    name: str
    arguments: Callable
    output: Callable = lists


def pair(value, derivative, arguments, output=lists):
    return {value: Function("objective", arguments), derivative: Function("derivative", arguments, output)}


def gmm(given):
    parameters = {name: reals(given[name]) for name in ("alpha", "mu", "q", "l")}
    return parameters, reals(given["x"]), given["m"], float(given["gamma"])


def lstm(given):
    return [reals(given[name]) for name in ("main_params", "extra_params", "state", "sequence")]


def ba(given):
    n, m, p = (given[name] for name in "nmp")
    cameras, points, features = (np.tile(reals(given[name]), (k, 1)) for name, k in (("cam", n), ("x", m), ("feat", p)))
    return cameras, points, np.full(p, float(given["w"])), features, load("workloads.ba", "polyad").pair_up(n, m, p)


def ba_errors(result, given):
    errors, weight_errors = result
    return {
        "reproj_error": {"elements": errors[0].tolist(), "repeated": given["p"]},
        "w_err": {"element": weight_errors[0].item(), "repeated": given["p"]},
    }


def ba_excerpt(result, _):
    return {name: [*x[:30].tolist(), x[-1].item()] for name, x in result.items()}


def ht(given):
    model, measured = given["data"]["model"], given["data"]
    data = {
        name: reals(model[name]) for name in ("base_relatives", "inverse_base_absolutes", "base_positions", "weights")
    }
    data["triangles"] = np.array(model["triangles"], int).reshape(-1, 3)
    data |= {"correspondences": np.array(measured["correspondences"], int), "points": reals(measured["points"])}
    return reals(given["theta"]), reals(given["us"]).reshape(-1, 2), data, tuple(model["parents"]), model["is_mirrored"]


def in_every_mode(field):
    return {
        modes: Function("derivative", lambda given, modes=modes: (reals(given[field]), modes))
        for modes in ("rr", "ff", "fr", "rf")
    }


MODULES = {
    "hello": pair("square", "double", lambda x: [reals(x)]),
    "lse": pair("primal", "gradient", lambda given: [reals(given["x"])]),
    "llsq": pair("primal", "gradient", lambda given: [reals(given["x"]), given["n"]]),
    "gmm": pair("objective", "jacobian", gmm),
    "kmeans": pair("cost", "dir", lambda given: [reals(given["centroids"]), reals(given["points"])]),
    "ode": pair("primal", "gradient", lambda given: [reals(given["x"]), given["s"]]),
    "lstm": pair("objective", "jacobian", lstm),
    "ba": {"objective": Function("objective", ba, ba_errors), "jacobian": Function("derivative", ba, ba_excerpt)},
    "ht": pair("objective", "jacobian", ht),
    "det": pair("primal", "gradient", lambda given: [reals(given["A"]).reshape(given["ell"], -1)], flat),
    "particle": in_every_mode("w"),
    "saddle": in_every_mode("start"),
}


@functools.cache
def compiled(module, name):
    """Each size is run many times, and many of the axes are short, so sizes are compiled in."""
    source = load(f"workloads.{module}", "polyad")
    static = getattr(source, "STATIC", ())
    return pa.jit(getattr(source, name), static_argnums=static, shapes="static"), static


def timed(name, call):
    start = time.perf_counter_ns()
    result = call()
    return result, {"name": name, "nanoseconds": time.perf_counter_ns() - start}


def evaluate(module, name, given):
    function = MODULES[module][name]
    run, static = compiled(module, function.name)
    call = functools.partial(run, *own_arrays("polyad", function.arguments(given), static))
    repeats = given if isinstance(given, dict) else {"min_seconds": 0}
    (result, first), timings, spent = timed("compile and evaluate", call), [], 0
    while len(timings) < max(1, repeats.get("min_runs", 1)) or spent < 1e9 * repeats.get("min_seconds", 1):
        result, timing = timed("evaluate", call)
        timings.append(timing)
        spent += timing["nanoseconds"]
    return {"success": True, "output": function.output(result, given), "timings": [first, *timings]}


def answer(request):
    match request["kind"]:
        case "start":
            return {"tool": "polyad"}
        case "define" if request["module"] in MODULES:
            return {"success": True}
        case "define":
            return {"success": False, "error": f"there is no module {request['module']!r}"}
        case "evaluate":
            try:
                return evaluate(request["module"], request["function"], request["input"])
            except Exception:
                return {"success": False, "error": traceback.format_exc()}
    return {}


if __name__ == "__main__":
    for request in map(json.loads, filter(str.strip, sys.stdin)):
        print(json.dumps({"id": request["id"], **answer(request)}), flush=True)
