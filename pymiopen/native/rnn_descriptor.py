"""miopenRNNDescriptor_t: its settings, and the weights that it lays out."""

import ctypes
import math
from typing import Any

from numpy.typing import DTypeLike

from pymiopen import _capi
from pymiopen.devices.array import DeviceArray
from pymiopen.errors import UnsupportedError
from pymiopen.libraries.miopen import load_library
from pymiopen.libraries.miopen_status import BadParmError
from pymiopen.native.dropout import DropoutDescriptor
from pymiopen.native.handle import Handle
from pymiopen.native.tensors import DATA_TYPES, DTYPE_NAMES, TensorDescriptor, array_pointer, pointer_of
from pymiopen.ops.rnn.faults import ROUNDED_DYNAMIC_FROM, Release
from pymiopen.ops.rnn.problem import Layout, Network
from pymiopen.support.checks import checked_dtype, checked_index, checked_int
from pymiopen.support.resource import Resource
from pymiopen.support.types import Shape

_MODES = {"relu": _capi.miopenRNNRELU, "tanh": _capi.miopenRNNTANH, "lstm": _capi.miopenLSTM, "gru": _capi.miopenGRU}
_BF16_FROM = (3, 6, 3)


def _dotted(release: Release) -> str:
    return ".".join(map(str, release))


def check_algorithm(algorithm: int, mode: str, release: Release) -> None:
    """The library itself accepts any number, and runs algorithm 1 for one that it does not know."""
    if algorithm != _capi.miopenRNNroundedDynamic:
        return
    if release < ROUNDED_DYNAMIC_FROM:
        raise UnsupportedError(
            f"this MIOpen ({_dotted(release)}) lacks the rounded dynamic algorithm (-a 2), and would run algorithm 1"
        )
    if mode != "lstm":
        raise UnsupportedError(f"MIOpen's rounded dynamic algorithm (-a 2) runs LSTM only, not {mode}")


def explained(error: Exception, network: Network, algorithm: int, release: Release) -> Exception:
    """The cause of MIOpen's refusal, if the settings hold something that only some releases run; else the error."""
    if network.dtype == "bfloat16":
        if release < _BF16_FROM:
            return UnsupportedError(f"this MIOpen ({_dotted(release)}) lacks bf16 RNNs")
        if algorithm != _capi.miopenRNNdefault:
            return UnsupportedError(
                f"this MIOpen ({_dotted(release)}) runs bf16 RNNs only with the default algorithm, not -a {algorithm}"
            )
    if algorithm == _capi.miopenRNNroundedDynamic:
        return UnsupportedError(
            "this MIOpen's rounded dynamic algorithm (-a 2) needs one direction, no skip input and no dropout"
        )
    return error


class RNNDescriptor(Resource):
    """An RNN as MIOpen sees it. `StepPasses` and `SequencePasses` run it.

    MIOpen takes the input size from a tensor descriptor at each call; here it is given once. In the per-layer
    methods `layer` counts directions (`2 * l + d`), and ids below the gate count are input-side.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bias: bool = True,
        bidirectional: bool = False,
        skip_input: bool = False,
        dropout: DropoutDescriptor | None = None,
        dtype: DTypeLike = "float32",
        algorithm: int = _capi.miopenRNNdefault,
        padded: bool = False,
    ) -> None:
        if dropout is not None:
            pointer_of("dropout", dropout, DropoutDescriptor)
        rate = 0.0 if dropout is None else dropout.rate
        self.network = net = Network(
            mode, input_size, hidden_size, num_layers, bias, bidirectional, skip_input, rate, checked_dtype(dtype)
        )
        self.algorithm = checked_int("algorithm", algorithm, 0, 2)
        self.dropout = dropout
        self.step_layout = Layout.PADDED if padded else Layout.PACKED  # of `x` and `y` in the per-step calls
        self._dropout_address = None if dropout is None else dropout.pointer
        self._library = library = load_library()
        check_algorithm(algorithm, mode, library.version)
        sizes = net.hidden_size, net.num_layers
        settings = net.skip_input, net.bidirectional, _MODES[mode], net.bias, algorithm, DATA_TYPES[net.dtype]
        borrowed = [] if dropout is None else [dropout]
        with (
            library.create("RNNDescriptor", borrowed) as native,
            TensorDescriptor((1, input_size), net.dtype) as x_desc,
        ):
            try:
                if dropout is None:
                    library.miopenSetRNNDescriptor(native.pointer, *sizes, *settings)
                else:
                    library.miopenSetRNNDescriptor_V2(native.pointer, *sizes, dropout.pointer, *settings)
            except BadParmError as error:
                raise explained(error, net, algorithm, library.version) from None
            if padded:  # only then, since releases before ROCm 6 lack the function
                library.miopenSetRNNPaddingMode(native.pointer, _capi.miopenRNNIOWithPadding)
            self._x_desc = x_desc.pointer
            super().__init__(native.pointer, parents=[native, x_desc])

    def settings(self) -> dict[str, Any]:
        """What miopenGetRNNDescriptor reports, under the constructor's names."""
        names = "mode", "algorithm", "skip_input", "bidirectional", "bias", "hidden_size", "num_layers"
        cells = {name: ctypes.c_int() for name in names}
        self._library.miopenGetRNNDescriptor(self.pointer, *cells.values())
        return _decoded(cells)

    def settings_v2(self) -> dict[str, Any]:
        """What miopenGetRNNDescriptor_V2 reports: also `dtype` and `dropout`."""
        names = "hidden_size", "num_layers", "skip_input", "bidirectional", "mode", "bias", "algorithm", "dtype"
        cells, dropout = {name: ctypes.c_int() for name in names}, ctypes.c_void_p()
        hidden_size, num_layers, *rest = cells.values()
        self._library.miopenGetRNNDescriptor_V2(self.pointer, hidden_size, num_layers, dropout, *rest)
        # Where none was set, the library answers with a dropout descriptor of its own, which is not ours to hand out.
        is_ours = dropout.value == self._dropout_address
        return _decoded(cells) | {
            "dtype": DTYPE_NAMES[cells["dtype"].value],
            "dropout": self.dropout if is_ours else None,
        }

    @property
    def padded(self) -> bool:
        """Whether the per-step calls take `[steps, batch, width]` arrays, not packed ones."""
        mode = ctypes.c_int()
        self._library.miopenGetRNNPaddingMode(self.pointer, mode)
        return mode.value == _capi.miopenRNNIOWithPadding

    def _head(self, handle: Handle) -> tuple[int, int]:
        """The first two arguments of most calls. It checks the handle, and makes its device current."""
        pointer = pointer_of("handle", handle, Handle)
        handle.device.activate()
        return pointer, self.pointer

    def params_size(self, handle: Handle) -> int:
        """The flat weights' size in bytes."""
        size = ctypes.c_size_t()
        self._library.miopenGetRNNParamsSize(*self._head(handle), self._x_desc, size, DATA_TYPES[self.network.dtype])
        return size.value

    def params_descriptor(self, handle: Handle) -> TensorDescriptor:
        head, result = self._head(handle), TensorDescriptor((1,))
        self._library.miopenGetRNNParamsDescriptor(*head, self._x_desc, result.pointer, DATA_TYPES[self.network.dtype])
        return result

    def _check_index(self, layer: int, index: int, is_bias: bool) -> None:
        """The library checks neither, and would reach outside the weights."""
        net = self.network
        checked_index("layer", layer, net.num_layers * net.directions, "this RNN")
        checked_index("id", index, 2 * net.gates, "this RNN")
        if is_bias and not net.bias:
            raise ValueError("this RNN has no biases")
        if not is_bias and net.skip_input and layer < net.directions and index < net.gates:
            raise ValueError("with skip input, the first layer has no input matrices")

    def _locate(self, layer: int, index: int, is_bias: bool) -> tuple[int, Shape]:
        self._check_index(layer, index, is_bias)
        function = "miopenGetRNNLayerBiasOffset" if is_bias else "miopenGetRNNLayerParamOffset"
        with TensorDescriptor((1,)) as desc:
            return self._library.size(function, self.pointer, layer, self._x_desc, index, desc.pointer), desc.shape

    def layer_param_offset(self, layer: int, param_id: int) -> int:
        """Where a gate's matrix starts in the flat weights, in elements."""
        return self._locate(layer, param_id, is_bias=False)[0]

    def layer_bias_offset(self, layer: int, bias_id: int) -> int:
        return self._locate(layer, bias_id, is_bias=True)[0]

    def layer_param_size(self, handle: Handle, layer: int, param_id: int) -> int:
        """The size of a gate's matrix in bytes."""
        self._check_index(layer, param_id, is_bias=False)
        return self._library.size("miopenGetRNNLayerParamSize", *self._head(handle), layer, self._x_desc, param_id)

    def layer_bias_size(self, handle: Handle, layer: int, bias_id: int) -> int:
        self._check_index(layer, bias_id, is_bias=True)
        return self._library.size("miopenGetRNNLayerBiasSize", *self._head(handle), layer, bias_id)

    def _transfer(
        self, function: str, handle: Handle, w: DeviceArray, layer: int, index: int, value: DeviceArray, shape: Shape
    ) -> None:
        head, net = self._head(handle), self.network
        weights = array_pointer("w", w, net.weight_count, net.numpy_dtype, handle.device)
        part = array_pointer("value", value, math.prod(shape), net.numpy_dtype, handle.device)
        with self.params_descriptor(handle) as w_desc, TensorDescriptor(shape, net.dtype) as desc:
            getattr(self._library, function)(
                *head, layer, self._x_desc, w_desc.pointer, weights, index, desc.pointer, part
            )

    def _get(self, handle: Handle, w: DeviceArray, layer: int, index: int, is_bias: bool) -> DeviceArray:
        self._head(handle)
        shape = self._locate(layer, index, is_bias)[1]
        result = DeviceArray(shape, self.network.dtype, handle.device)
        self._transfer(f"miopenGetRNNLayer{'Bias' if is_bias else 'Param'}", handle, w, layer, index, result, shape)
        return result

    def _set(self, handle: Handle, w: DeviceArray, layer: int, index: int, value: DeviceArray, is_bias: bool) -> None:
        shape = self._locate(layer, index, is_bias)[1]
        pointer_of("value", value, DeviceArray)
        if value.shape != shape:
            raise ValueError(f"value must have shape {shape}, not {value.shape}")
        # Some releases store the matrix transposed. Described as one long row, it lands the same either way.
        described = shape if is_bias else (1, value.size)
        self._transfer(f"miopenSetRNNLayer{'Bias' if is_bias else 'Param'}", handle, w, layer, index, value, described)

    def get_layer_param(self, handle: Handle, w: DeviceArray, layer: int, param_id: int) -> DeviceArray:
        """A copy of a gate's matrix, row-major `[H, columns]`."""
        return self._get(handle, w, layer, param_id, is_bias=False)

    def get_layer_bias(self, handle: Handle, w: DeviceArray, layer: int, bias_id: int) -> DeviceArray:
        return self._get(handle, w, layer, bias_id, is_bias=True)

    def set_layer_param(self, handle: Handle, w: DeviceArray, layer: int, param_id: int, value: DeviceArray) -> None:
        self._set(handle, w, layer, param_id, value, is_bias=False)

    def set_layer_bias(self, handle: Handle, w: DeviceArray, layer: int, bias_id: int, value: DeviceArray) -> None:
        self._set(handle, w, layer, bias_id, value, is_bias=True)


def _decoded(cells: dict[str, ctypes.c_int]) -> dict[str, Any]:
    values: dict[str, Any] = {name: cell.value for name, cell in cells.items()}
    values["mode"] = next(name for name, code in _MODES.items() if code == values["mode"])
    return values | {name: bool(values[name]) for name in ("skip_input", "bidirectional", "bias")}
