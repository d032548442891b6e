"""The sides that peers.py compares: pymiopen and each of its peers, set up with the same weights and data."""

import dataclasses
import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

import pymiopen
from pymiopen.backends import open_backend
from pymiopen.backends.cuda.handover import HandedPlan
from pymiopen.backends.rnn import rnn_implementation
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.problem import Layout, Network, Problem

HOST_BACKENDS = ("cpu", "reference")
_ONNX_GATES = {"lstm": [0, 3, 1, 2], "gru": [1, 0, 2], "relu": [0], "tanh": [0]}  # PyTorch's gates, in ONNX's order

# A side's "inference" call, which returns y, and its "training" call. Empty if the side cannot run the case.
Calls = dict[str, Callable[[], Any]]


class Case(NamedTuple):
    rnn: pymiopen.RNN
    x: np.ndarray
    dy: np.ndarray
    options: dict[str, Any]  # keyword arguments of our call

    @property
    def is_plain(self) -> bool:
        """Whether PyTorch and ONNX Runtime are set up for it."""
        net = self.rnn.network
        return not (self.options or net.skip_input or net.dropout)


def case_of(problem: Problem, backend: str) -> Case:
    net, batch = problem.network, problem.batch
    options: dict[str, Any] = {}
    if batch.layout is Layout.BATCH_FIRST:
        options["batch_first"] = True
    if not batch.is_full:
        options["lengths"] = batch.lengths.tolist()
    random = np.random.default_rng(0)

    def random_rows(width: int) -> np.ndarray:
        shape = batch.shape(width) if options else (batch.steps, batch.size, width)
        return random.standard_normal(shape, np.float32).astype(net.numpy_dtype)

    x = random_rows(net.input_size)
    dy = random_rows(net.output_size)
    return Case(pymiopen.RNN(**dataclasses.asdict(net), backend=backend), x, dy, options)


def as_float64(y: torch.Tensor | pymiopen.DeviceArray | np.ndarray) -> np.ndarray:
    """Any side's output, on the host."""
    if isinstance(y, torch.Tensor):
        y = y.float().cpu().numpy()
    elif isinstance(y, pymiopen.DeviceArray):
        y = y.numpy()
    return y.astype(np.float64)


def ours(case: Case) -> Calls:
    rnn, x, dy, options = case
    if rnn.backend not in HOST_BACKENDS:
        x = pymiopen.DeviceArray.from_numpy(x, rnn.device)
        dy = pymiopen.DeviceArray.from_numpy(dy, rnn.device)

    def inference() -> Any:
        return rnn(x, **options)[0]

    def training() -> Any:
        tape = rnn.forward_training(x, **options)[1]
        return tape.backward(dy)

    return {"inference": inference, "training": training}


def is_handed(case: Case, training: bool) -> bool:
    """Whether the cuda back end has cuDNN run our side."""
    rnn = case.rnn
    if rnn.backend != "cuda":
        return False
    problem = parse(rnn.command(case.x, training=training, **case.options)).problem
    return isinstance(rnn_implementation(open_backend("cuda")).plan(problem), HandedPlan)


def cudnn(case: Case) -> Calls:
    """Our own cudnn back end, as a peer of the cuda back end."""
    if case.rnn.backend != "cuda":
        return {}
    rnn = pymiopen.RNN(**dataclasses.asdict(case.rnn.network), backend="cudnn")
    rnn.weights = case.rnn.weights
    return ours(case._replace(rnn=rnn))


def _in_torch(case: Case, layers: ModuleType, **options: Any) -> tuple[torch.nn.Module, torch.Tensor, torch.Tensor]:
    """The case's network, x and dy. `layers` is torch.nn or pymiopen.torch, and `options` go to the layer."""
    net = case.rnn.network
    device = "cpu" if case.rnn.backend in HOST_BACKENDS else "cuda"
    dtype = getattr(torch, net.dtype)
    if net.mode in ("relu", "tanh"):
        layer_class = layers.RNN
        options["nonlinearity"] = net.mode
    else:
        layer_class = getattr(layers, net.mode.upper())
    module = layer_class(
        net.input_size, net.hidden_size, net.num_layers, bias=net.bias, bidirectional=net.bidirectional, **options
    )

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array.astype(np.float32))  # from_numpy takes no bfloat16

    module.load_state_dict({name: tensor(weights) for name, weights in case.rnn.state_dict().items()})
    module.to(device, dtype).flatten_parameters()
    return module, tensor(case.x).to(device, dtype), tensor(case.dy).to(device, dtype)


def pytorch(case: Case) -> Calls:
    if not case.is_plain:
        return {}
    module, x, dy = _in_torch(case, torch.nn)
    x_with_gradient = x.clone().requires_grad_()
    leaves = [x_with_gradient, *module.parameters()]

    def inference() -> Any:
        with torch.inference_mode():
            return module(x)[0]

    def training() -> Any:
        y = module(x_with_gradient)[0]
        return torch.autograd.grad(y, leaves, dy)

    return {"inference": inference, "training": training}


def training_step(case: Case, layers: ModuleType, **options: Any) -> Callable[[], None]:
    """A whole step, with a loss and an optimiser, on a layer of torch.nn or pymiopen.torch."""
    module, x, target = _in_torch(case, layers, **options)
    optimiser = torch.optim.SGD(module.parameters(), lr=1e-3)

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(module(x)[0], target).backward()
        optimiser.step()

    return step


def _onnx_weights(net: Network, state: dict[str, np.ndarray], layer: int) -> dict[str, np.ndarray]:
    """One layer's W, R and B, which is the order in which ONNX's operators take them."""
    suffixes = ["", "_reverse"] if net.bidirectional else [""]

    def all_directions(kind: str) -> np.ndarray:
        blocks = []
        for suffix in suffixes:
            block = state[f"{kind}_l{layer}{suffix}"]
            gates = block.reshape(net.gates, -1)
            blocks.append(gates[_ONNX_GATES[net.mode]].reshape(block.shape))
        return np.stack(blocks)

    weights = {f"W{layer}": all_directions("weight_ih"), f"R{layer}": all_directions("weight_hh")}
    if net.bias:
        weights[f"B{layer}"] = np.hstack([all_directions("bias_ih"), all_directions("bias_hh")])
    return weights


def _onnx_layer(net: Network, state: dict[str, np.ndarray], layer: int) -> tuple[list[Any], dict[str, np.ndarray]]:
    """The nodes that turn the tensor x<layer> into x<layer + 1>, and the constants that they read."""
    from onnx.helper import make_node

    attributes = {"hidden_size": net.hidden_size, "direction": "bidirectional" if net.bidirectional else "forward"}
    if net.mode == "lstm":
        operator = "LSTM"
    elif net.mode == "gru":
        operator = "GRU"
        attributes["linear_before_reset"] = 1
    else:
        operator = "RNN"
        attributes["activations"] = [net.mode.title()] * net.directions
    constants = _onnx_weights(net, state, layer)
    nodes = [make_node(operator, [f"x{layer}", *constants], [f"y{layer}"], **attributes)]

    # The operator gives [steps, directions, batch, H], and the next layer takes [steps, batch, directions * H].
    if net.bidirectional:
        constants[f"shape{layer}"] = np.array([0, 0, -1])  # a 0 keeps that axis's size
        nodes.append(make_node("Transpose", [f"y{layer}"], [f"t{layer}"], perm=[0, 2, 1, 3]))
        nodes.append(make_node("Reshape", [f"t{layer}", f"shape{layer}"], [f"x{layer + 1}"]))
    else:
        constants[f"axis{layer}"] = np.array([1])
        nodes.append(make_node("Squeeze", [f"y{layer}", f"axis{layer}"], [f"x{layer + 1}"]))
    return nodes, constants


def _onnx_model(case: Case) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    net = case.rnn.network
    state = case.rnn.state_dict()
    nodes = []
    initializers = []
    for layer in range(net.num_layers):
        layer_nodes, constants = _onnx_layer(net, state, layer)
        nodes += layer_nodes
        initializers += [numpy_helper.from_array(array, name) for name, array in constants.items()]
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, case.x.shape)
    y = helper.make_tensor_value_info(f"x{net.num_layers}", TensorProto.FLOAT, case.dy.shape)
    graph = helper.make_graph(nodes, "rnn", [x], [y], initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    return model.SerializeToString()


def onnx_runtime(case: Case) -> Calls:
    """Only for inference in float32, against the cpu back end, and only if it is installed."""
    if case.rnn.backend != "cpu" or not case.is_plain or case.rnn.network.dtype != "float32":
        return {}
    if not importlib.util.find_spec("onnx") or not importlib.util.find_spec("onnxruntime"):
        return {}
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(_onnx_model(case), options, providers=["CPUExecutionProvider"])
    x = case.x
    return {"inference": lambda: session.run(None, {"x0": x})[0]}


PEERS = {"cuDNN": cudnn, "PyTorch": pytorch, "ORT": onnx_runtime}
