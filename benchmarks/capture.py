#!/usr/bin/env python3
"""Time a training step with and without `pymiopen.torch.capture`, in alternation, on PyTorch's GPU if it has one."""

import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext

import click
import torch
from torch import Tensor, nn

from pymiopen.torch import capture
from timing import print_table

TURNS = 5


def cnn(scale: int) -> tuple[nn.Module, Tensor]:
    layers: list[nn.Module] = []
    channels = 3
    for width in 32, 64, 128, 256:
        for _ in range(4):
            layers += [nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)]
            channels = width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers), torch.randn(8 * scale, 3, 64, 64)


def lstm(scale: int) -> tuple[nn.Module, Tensor]:
    return nn.LSTM(80, 256, 3, bidirectional=True), torch.randn(100, 4 * scale, 80)


def gru(scale: int) -> tuple[nn.Module, Tensor]:
    return nn.GRU(80, 256, 2), torch.randn(100, 4 * scale, 80)


def milliseconds(step: Callable[[], None], steps: int) -> float:
    step()
    began = time.perf_counter()
    for _ in range(steps):
        step()
    return 1e3 * (time.perf_counter() - began) / steps


def row(make: Callable[[int], tuple[nn.Module, Tensor]], steps: int) -> list[str]:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, x = make(32 if device == "cuda" else 1)
    model, x = model.to(device), x.to(device)

    def step() -> None:
        output = model(x)
        loss = (output if isinstance(output, Tensor) else output[0]).square().mean()
        loss.backward()
        model.zero_grad()
        loss.item()

    times: dict[int | None, list[float]] = {None: [], 1: [], 0: []}  # by `faults`
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(TURNS):
            for faults, each in times.items():
                with nullcontext() if faults is None else capture(model, folder, faults=faults):
                    each.append(milliseconds(step, steps))
    plain, *captured = map(statistics.median, times.values())
    return [
        f"{make.__name__} {list(x.shape)} on {device}",
        f"{plain:.1f}",
        *(f"{each / plain - 1:+.0%}" for each in captured),
    ]


@click.command(help=__doc__)
@click.option("--steps", default=5, show_default=True, help="In each turn.")
def main(steps: int) -> None:
    print_table([["model", "ms a step", "watching", "commands only"], *(row(make, steps) for make in (cnn, lstm, gru))])


if __name__ == "__main__":
    main()
