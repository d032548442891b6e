"""Time converted PyTorch layers against torch.nn, with PyTorch's default settings, as a model meets them.

SHAPES has a driver command on each line. The mark "# packed" gives each call a PackedSequence with new lengths, and
"# steps" a new number of steps, from half of -k. A layer of one step is given its state, as in streaming. Training is a
whole step: forward, loss, backward and SGD. On a GPU each line also runs under fp16 autocast, and † marks the
ratios of calls that the layer hands to torch.nn.
"""

import copy
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

import pymiopen.torch
from pymiopen.backends.direct import Sequences
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.problem import Batch, Problem
from pymiopen.results.text import number
from pymiopen.torch.choice import job_for
from timing import ROUNDS, SteadyCalls, geometric_mean, medians_in_turn, print_table, read_shapes

MODES = ("inference", "training")
_BATCHES = 12  # more than any cache of plans holds, but few enough for our layers to replay them as graphs
_MOST_DISAGREEMENT = 0.02  # TF32 and fp16 differ from call to call by far less


def standard_layer(problem: Problem, device: str) -> nn.Module:
    net = problem.network
    options: dict[str, Any] = {"bias": net.bias, "bidirectional": net.bidirectional, "dropout": net.dropout}
    if net.gates == 1:
        options["nonlinearity"] = net.mode
    kind = nn.RNN if net.gates == 1 else getattr(nn, net.mode.upper())
    return kind(net.input_size, net.hidden_size, net.num_layers, device=device, **options)


def batches(problem: Problem, mark: str, device: str) -> Iterator[tuple[Any, ...]]:
    """The arguments of the calls that make up one round."""
    net, size, steps = problem.network, problem.batch.size, problem.batch.steps
    x = torch.randn(steps, size, net.input_size, device=device)
    if mark == "packed":
        for _ in range(_BATCHES):
            yield (pack_padded_sequence(x, torch.randint(1, steps + 1, (size,)), enforce_sorted=False),)
    elif mark == "steps":
        for length in torch.randint(steps // 2, steps + 1, (_BATCHES,)):
            yield (x[:length],)
    elif steps == 1:
        state = torch.randn(problem.shapes["hx"], device=device)
        yield x, (state, state.clone()) if net.mode == "lstm" else state
    else:
        yield (x,)


def output_of(layer: nn.Module, arguments: tuple[Any, ...], autocast: bool) -> torch.Tensor:
    if autocast:
        with torch.autocast("cuda", torch.float16):
            y = layer(*arguments)[0]
    else:
        y = layer(*arguments)[0]
    return y.data if isinstance(y, PackedSequence) else y


def one_round(layer: nn.Module, calls: list[tuple[Any, ...]], mode: str, autocast: bool) -> Callable[[], None]:
    layer.train(mode == "training")
    optimiser = torch.optim.SGD(layer.parameters(), lr=1e-3)

    def inference() -> None:
        with torch.no_grad():
            for arguments in calls:
                output_of(layer, arguments, autocast)

    def training() -> None:
        for arguments in calls:
            optimiser.zero_grad()
            output_of(layer, arguments, autocast).float().square().mean().backward()
            optimiser.step()

    return training if mode == "training" else inference


def is_handed(layer: nn.Module, batch: Batch, mode: str, autocast: bool) -> bool:
    weight = next(layer.parameters())
    dtype = torch.float16 if autocast else weight.dtype
    return job_for(layer, weight, dtype, Sequences(batch.size, batch.steps, batch.rows), mode == "training") is None


def measure(line: str, device: str, autocast: bool, seconds: float) -> Iterator[tuple[float, float, bool]]:
    """For each mode: our milliseconds for a call, torch.nn's, and whether our layer hands the call to torch.nn."""
    command, _, mark = line.partition("#")
    problem = parse(command).problem
    torch.manual_seed(0)
    theirs = standard_layer(problem, device).eval()
    ours = pymiopen.torch.convert(copy.deepcopy(theirs))
    ours.flatten_parameters()  # a copy's parameters are no longer in cuDNN's one block
    calls = list(batches(problem, mark.strip(), device))
    with torch.no_grad():
        got, expected = (output_of(layer, calls[0], autocast).float() for layer in (ours, theirs))
    if not (got - expected).norm() <= _MOST_DISAGREEMENT * expected.norm():
        raise click.ClickException(f"{line}: the outputs differ from torch.nn's")

    synchronize = torch.cuda.synchronize if device == "cuda" else lambda: None
    for mode in MODES:
        samplers = {
            layer: SteadyCalls(one_round(layer, calls, mode, autocast), synchronize, seconds / ROUNDS)
            for layer in (ours, theirs)
        }
        medians = medians_in_turn(samplers)
        yield medians[ours] / len(calls), medians[theirs] / len(calls), is_handed(ours, problem.batch, mode, autocast)


@click.command(help=__doc__)
@click.argument("shapes", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu", show_default=True)
@click.option("--seconds", default=1.0, show_default=True, help="How long each side runs each shape and mode.")
def main(shapes: Path, device: str, seconds: float) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise click.ClickException("this PyTorch has no GPU")
    hardware = torch.cuda.get_device_name() if device == "cuda" else f"{torch.get_num_threads()} threads"
    click.echo(f"PyTorch {torch.__version__}, {hardware}")
    rows = [["shape", *itertools.chain(*([f"{mode} ms", "torch.nn's", "ratio"] for mode in MODES))]]
    ratios: dict[str, list[float]] = {mode: [] for mode in MODES}
    for autocast, line in itertools.product((False, True) if device == "cuda" else (False,), read_shapes(shapes)):
        click.echo(line, err=True)
        row = [f"{line}, autocast" if autocast else line]
        for mode, (ours, theirs, handed) in zip(MODES, measure(line, device, autocast, seconds), strict=True):
            ratios[mode].append(theirs / ours)
            ratio = f"{theirs / ours:.2f}"
            row += [number(ours), number(theirs), f"† {ratio}" if handed else ratio]
        rows.append(row)
    for title, summarise in ("geometric mean", geometric_mean), ("lowest", min):
        rows.append([title, *itertools.chain(*(["", "", f"{summarise(ratios[mode]):.2f}"] for mode in MODES))])
    print_table(rows)


if __name__ == "__main__":
    main()
