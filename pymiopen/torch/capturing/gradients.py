"""Collecting the gradients of one call, without changing the autograd graph.

A module's own backward hooks would wrap its outputs, so that no later layer could change them in place. And they do not
give the weights' gradients. So this hooks the graph's nodes: those through which a gradient enters the call, and those
through which one leaves it.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import get_gradient_edge

from pymiopen.torch.capturing.calls import Tensors

Edge = tuple[Any, int]  # a node, and which of its inputs a gradient is


def _edge(tensor: Tensor) -> Edge:
    edge = get_gradient_edge(tensor)
    return edge.node, edge.output_nr


def _exit_name(edge: Edge, exits: dict[Edge, str]) -> str | None:
    """Autocast casts a weight once for all its calls. So a call ends at the cast, where its gradient is still apart."""
    node, _ = edge
    if edge not in exits and node.name() == "ToCopyBackward0":
        edge = node.next_functions[0]
    return exits.get(edge)


class Gradients:
    """`on_done` gets those that came into the call and those that left it, as soon as all are there."""

    def __init__(self, inputs: Tensors, outputs: Tensors, on_done: Callable[[Tensors, Tensors], None]) -> None:
        self._on_done: Callable[[Tensors, Tensors], None] | None = on_done
        self._incoming: Tensors = {}
        self._outgoing: Tensors = {}
        self._exit_nodes = 0
        self._finished_nodes = 0
        self._is_retained = False
        edges = {name: _edge(tensor) for name, tensor in inputs.items() if tensor.requires_grad}
        uses = Counter(edges.values())
        self._mixed = [f"d{name}" for name, edge in edges.items() if uses[edge] > 1]  # one tensor was given for two
        nodes = []
        for name, tensor in outputs.items():
            if tensor.grad_fn is not None:
                tensor.grad_fn.register_prehook(partial(self._enter, f"d{name}", tensor.output_nr))
                nodes.append(tensor.grad_fn)
        self._hook_exits(nodes, {edge: f"d{name}" for name, edge in edges.items()})

    def _hook_exits(self, first_nodes: list[Any], exits: dict[Edge, str]) -> None:
        seen = set(first_nodes)
        waiting = list(seen)
        while waiting:
            node = waiting.pop()
            names = {}
            for index, edge in enumerate(node.next_functions):
                if edge[0] is None:
                    continue
                if name := _exit_name(edge, exits):
                    names[index] = name
                elif edge[0] not in seen:
                    seen.add(edge[0])
                    waiting.append(edge[0])
            if names:
                self._exit_nodes += 1
                node.register_hook(partial(self._leave, names))

    def _enter(self, name: str, index: int, gradients: Sequence[Tensor | None]) -> None:
        gradient = gradients[index]
        if self._on_done is None or gradient is None:
            return
        if not self._incoming:
            # A backward pass that asks for only some gradients never runs all the nodes. This hears of its end.
            torch.autograd.Variable._execution_engine.queue_callback(self._finish)  # noqa: SLF001
            self._is_retained = torch._C._autograd._get_current_graph_task_keep_graph()  # noqa: SLF001
        self._incoming[name] = gradient.detach()

    def _leave(self, names: dict[int, str], gradients: Sequence[Tensor | None], _: object) -> None:
        if self._on_done is None:
            return
        for index, name in names.items():
            gradient = gradients[index]
            if gradient is not None and name not in self._mixed:
                gradient = gradient.detach()
                self._outgoing[name] = self._outgoing[name] + gradient if name in self._outgoing else gradient
        self._finished_nodes += 1
        if self._finished_nodes == self._exit_nodes:
            self._finish()

    def _finish(self) -> None:
        """Unless the graph can run again, it lets go of all tensors, since the program may still hold that graph."""
        on_done = self._on_done
        incoming, self._incoming = self._incoming, {}
        outgoing, self._outgoing = self._outgoing, {}
        self._finished_nodes = 0
        if not self._is_retained:
            self._on_done = None
        if on_done is not None and incoming:
            on_done(incoming, outgoing)
