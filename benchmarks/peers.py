#!/usr/bin/env python3
"""Time each shape of a file on a back end and on its peers, in one run, and print the ratios.

All sides go through their public Python interface, on the same weights and data, and are timed on the wall clock
until the device is idle. They take turns, so that a change in the machine's speed reaches all of them. Training is
the forward pass and the gradients of x and of the weights. A ratio above 1 means that pymiopen is faster.

The cuda back end is also compared with the cudnn back end. PyTorch and ONNX Runtime sit out the shapes that have skip
input, dropout, unequal lengths or batch-first data.
"""

import dataclasses
import importlib.util
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import torch

import pymiopen
import pymiopen.torch
from pymiopen import backends
from pymiopen.backends.cpu.library import peak_gflops
from pymiopen.driver.run import wait_for_quiet
from pymiopen.driver.verify import TOLERANCES
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.problem import Layout, Network, Problem
from pymiopen.results.text import number, table

Calls = dict[str, Callable[[], Any]]  # "inference" and "training"; inference returns y
TURNS = 9
ONNX_GATES = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2)}  # from PyTorch's order


class Case(NamedTuple):
    rnn: pymiopen.RNN
    x: Any
    dy: Any
    options: dict[str, Any]  # of our call; the other libraries take only those without any

    @property
    def is_plain(self) -> bool:
        return not (self.options or self.rnn.network.skip_input or self.rnn.network.dropout)


def ours(case: Case) -> Calls:
    rnn, x, dy, options = case
    if rnn.backend not in ("cpu", "reference"):
        x, dy = (pymiopen.DeviceArray.from_numpy(array, rnn.device) for array in (x, dy))
    return {
        "inference": lambda: rnn(x, **options)[0],
        "training": lambda: rnn.forward_training(x, **options)[1].backward(dy),
    }


def cudnn(case: Case) -> Calls:
    if case.rnn.backend != "cuda":
        return {}
    rnn = pymiopen.RNN(**dataclasses.asdict(case.rnn.network), backend="cudnn")
    rnn.weights = case.rnn.weights
    return ours(case._replace(rnn=rnn))


def in_torch(case: Case, family: Any, **options: Any) -> tuple[Any, Any, Any]:
    """A module of that family with the case's weights, and x and dy."""
    net, device = case.rnn.network, "cpu" if case.rnn.backend in ("cpu", "reference") else "cuda"
    options |= {"nonlinearity": net.mode} if net.gates == 1 else {}
    module = getattr(family, "RNN" if net.gates == 1 else net.mode.upper())(
        net.input_size, net.hidden_size, net.num_layers, bias=net.bias, bidirectional=net.bidirectional, **options
    )
    module.load_state_dict({name: torch.from_numpy(w.astype(np.float32)) for name, w in case.rnn.state_dict().items()})
    module.to(device, getattr(torch, net.dtype)).flatten_parameters()
    x, dy = (torch.from_numpy(a.astype(np.float32)).to(device, getattr(torch, net.dtype)) for a in (case.x, case.dy))
    return module, x, dy


def training_step(module: Any, x: Any, target: Any) -> Callable[[], None]:
    optimiser = torch.optim.SGD(module.parameters(), lr=1e-3)

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(module(x)[0], target).backward()
        optimiser.step()

    return step


def pytorch(case: Case) -> Calls:
    if not case.is_plain:
        return {}
    module, x, dy = in_torch(case, torch.nn)
    leaves = [x.clone().requires_grad_(), *module.parameters()]

    def inference() -> Any:
        with torch.inference_mode():
            return module(x)[0]

    return {"inference": inference, "training": lambda: torch.autograd.grad(module(leaves[0])[0], leaves, dy)}


def onnx_layer(net: Network, state: dict[str, Any], layer: int) -> tuple[list[Any], list[Any]]:
    from onnx import helper, numpy_helper

    def stacked(kind: str) -> Any:
        parts = [state[f"{kind}_l{layer}{suffix}"] for suffix in ("", "_reverse")[: net.directions]]
        order = list(ONNX_GATES.get(net.mode, (0,)))
        return np.stack([part.reshape(net.gates, -1)[order].reshape(part.shape) for part in parts])

    arrays = {f"W{layer}": stacked("weight_ih"), f"R{layer}": stacked("weight_hh")}
    arrays |= {f"B{layer}": np.hstack([stacked("bias_ih"), stacked("bias_hh")])} if net.bias else {}
    operator, options = {"lstm": ("LSTM", {}), "gru": ("GRU", {"linear_before_reset": 1})}.get(
        net.mode, ("RNN", {"activations": [net.mode.title()] * net.directions})
    )
    options |= {"hidden_size": net.hidden_size, "direction": "bidirectional" if net.bidirectional else "forward"}
    nodes = [helper.make_node(operator, [f"x{layer}", *arrays], [f"y{layer}"], **options)]
    if net.bidirectional:
        nodes.append(helper.make_node("Transpose", [f"y{layer}"], [f"t{layer}"], perm=[0, 2, 1, 3]))
        nodes.append(helper.make_node("Reshape", [f"t{layer}", f"shape{layer}"], [f"x{layer + 1}"]))
    else:
        nodes.append(helper.make_node("Squeeze", [f"y{layer}", f"shape{layer}"], [f"x{layer + 1}"]))
    arrays[f"shape{layer}"] = np.array([0, 0, -1] if net.bidirectional else [1])
    return nodes, [numpy_helper.from_array(array, name) for name, array in arrays.items()]


def onnx_runtime(case: Case) -> Calls:
    (rnn, x, dy, _), net = case, case.rnn.network
    if (
        rnn.backend != "cpu"
        or not case.is_plain
        or net.dtype != "float32"
        or not all(map(importlib.util.find_spec, ("onnx", "onnxruntime")))
    ):
        return {}
    import onnxruntime
    from onnx import TensorProto, helper

    nodes, arrays = zip(*(onnx_layer(net, rnn.state_dict(), layer) for layer in range(net.num_layers)), strict=True)
    source = helper.make_tensor_value_info("x0", TensorProto.FLOAT, x.shape)
    target = helper.make_tensor_value_info(f"x{net.num_layers}", TensorProto.FLOAT, dy.shape)
    graph = helper.make_graph(
        [n for ns in nodes for n in ns], "rnn", [source], [target], [a for s in arrays for a in s]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return {"inference": lambda: session.run(None, {"x0": x})[0]}


SIDES = {"pymiopen": ours, "cuDNN": cudnn, "PyTorch": pytorch, "ORT": onnx_runtime}


def on_host(y: Any) -> Any:
    y = y.float().cpu() if isinstance(y, torch.Tensor) else y
    return (y if isinstance(y, np.ndarray) else y.numpy()).astype(np.float64)


def race(calls: dict[str, Callable[[], Any]], rnn: pymiopen.RNN, seconds: float) -> dict[str, float]:
    """Each side's median milliseconds; and on the CPU, under "peak", the median GFLOP/s of bare multiply-adds."""
    samples: dict[str, list[float]] = defaultdict(list)
    for _ in range(TURNS):
        for side, call in calls.items():
            wait_for_quiet()
            for _ in range(1 if samples[side] else 4):
                call()
            rnn.device.synchronize()
            deadline, finished = time.perf_counter() + seconds / TURNS, 0.0
            while finished < deadline:
                started = time.perf_counter()
                call()
                rnn.device.synchronize()
                finished = time.perf_counter()
                samples[side].append((finished - started) * 1e3)
            if side == "pymiopen" and rnn.backend == "cpu":
                samples["peak"].append(peak_gflops())
    return {side: statistics.median(times) for side, times in samples.items()}


def case_of(problem: Problem, backend: str) -> Case:
    net, batch, random, options = problem.network, problem.batch, np.random.default_rng(0), {}
    if batch.layout is Layout.BATCH_FIRST:
        options["batch_first"] = True
    if not batch.is_full:
        options["lengths"] = batch.lengths.tolist()
    x, dy = (
        random.standard_normal(batch.shape(width) if options else (batch.steps, batch.size, width), np.float32)
        for width in (net.input_size, net.output_size)
    )
    rnn = pymiopen.RNN(**dataclasses.asdict(net), backend=backend)
    return Case(rnn, x.astype(net.numpy_dtype), dy.astype(net.numpy_dtype), options)


def measure(problem: Problem, backend: str, seconds: float, layers: bool) -> dict[str, dict[str, float]]:
    net, batch, case = problem.network, problem.batch, case_of(problem, backend)
    sides, rnn = {name: calls for name, side in SIDES.items() if (calls := side(case))}, case.rnn
    if len(sides) == 1:
        raise ValueError("the peers are not set up for skip input, dropout, unequal lengths or batch-first data")
    y = on_host(sides["pymiopen"]["inference"]())
    for name, calls in sides.items():
        if not np.linalg.norm(on_host(calls["inference"]()) - y) <= TOLERANCES[net.dtype] * np.linalg.norm(y):
            raise ValueError(f"{name} and pymiopen give different results")
    # The CPU engine leaves out the first step's product with a zero state, so that is not counted as work done.
    skipped, results = 2 * batch.size * net.num_layers * net.gates * net.output_size * net.hidden_size, {}
    for mode, passes in ("inference", 1), ("training", 3):
        times = results[mode] = race(
            {name: calls[mode] for name, calls in sides.items() if mode in calls}, rnn, seconds
        )
        if "peak" in times:
            times["share"] = (passes * problem.flops - skipped) / times["pymiopen"] / 1e6 / times["peak"]
    if layers and case.is_plain:
        modules = {"pymiopen": in_torch(case, pymiopen.torch, backend=backend), "PyTorch": in_torch(case, torch.nn)}
        results["training step"] = race({name: training_step(*parts) for name, parts in modules.items()}, rnn, seconds)
        results["training step"].pop("peak", None)
    return results


def report(mode: str, results: dict[str, dict[str, float]]) -> list[str]:
    peers = [side for side in SIDES if side != "pymiopen" and any(side in times for times in results.values())]
    rivals = {f"vs {peer}": [peer] for peer in peers}
    rivals |= {"vs the faster": peers} if "ORT" in peers else {}
    ratios = {
        title: {
            shape: min(times[peer] for peer in group if peer in times) / times["pymiopen"]
            for shape, times in results.items()
            if times.keys() & group
        }
        for title, group in rivals.items()
    }
    on_cpu = all("peak" in times for times in results.values())
    rows = [[f"{mode}, ms", "pymiopen", *peers, *rivals, *["peak GFLOP/s", "share"] * on_cpu]]
    for shape, times in results.items():
        share = [f"{times['peak']:.0f}", f"{times['share']:.0%}"] if on_cpu else []
        times_taken = (number(times[side]) if side in times else "" for side in ("pymiopen", *peers))
        rows.append([shape, *times_taken, *(f"{c[shape]:.2f}" if shape in c else "" for c in ratios.values()), *share])
    summaries = [("geometric mean", statistics.geometric_mean, results), ("lowest", min, results)]
    middle = [shape for shape in results if 256 <= parse(shape).problem.network.hidden_size <= 1024]
    if middle and "cuDNN" in peers:
        summaries.insert(1, ("the same, for H from 256 to 1024", statistics.geometric_mean, middle))
    for title, summary, shapes in summaries:
        columns = ([column[shape] for shape in shapes if shape in column] for column in ratios.values())
        cells = (f"{summary(column):.2f}" if column else "" for column in columns)
        rows.append([title, *[""] * (1 + len(peers)), *cells, *["", ""] * on_cpu])
    return table(rows, "<" + ">" * (len(rows[0]) - 1))


@click.command(help=__doc__)
@click.argument("shapes", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--backend", default="auto", help="cpu is compared on the CPU, and the others on PyTorch's GPU.")
@click.option("--layers", is_flag=True, help="Also time a whole training step of pymiopen.torch and torch.nn.")
@click.option("--seconds", default=0.6, show_default=True, help="How long each side runs each shape and mode.")
def main(shapes: Path, backend: str, layers: bool, seconds: float) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    results, line = {}, ""
    try:
        opened = backends.open_backend(backend)
        if opened.name not in ("cpu", "reference") and not torch.cuda.is_available():
            raise ValueError(f"this PyTorch has no GPU to compare {opened.name} with; try --backend cpu")
        torch.set_num_threads(int(opened.environment().get("threads", torch.get_num_threads())))
        click.echo(f"{opened.name} on {opened.device.name}: {opened.environment()}; PyTorch {torch.__version__}")
        for line in map(str.strip, shapes.read_text().splitlines()):
            if line and not line.startswith("#"):
                click.echo(line, err=True)
                results[line] = measure(parse(line).problem, opened.name, seconds, layers)
    except (ValueError, pymiopen.PymiopenError) as error:
        raise click.ClickException(f"{line}: {error}" if line else str(error)) from None
    for mode in "inference", "training", "training step":
        if timed := {shape: modes[mode] for shape, modes in results.items() if mode in modes}:
            click.echo("\n".join(["", *report(mode, timed)]))


if __name__ == "__main__":
    main()
