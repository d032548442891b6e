"""The backward passes of one training call."""

from pymiopen.backends.base import Call
from pymiopen.ops.base import Pass
from pymiopen.ops.rnn.problem import OUTPUTS
from pymiopen.rnn.calls import Tensor, imported
from pymiopen.rnn.prepared import Loans, Prepared

_FORWARD_OUTPUTS = OUTPUTS[Pass.FORWARD]
_GRADIENTS = OUTPUTS[Pass.BACKWARD_DATA] + OUTPUTS[Pass.BACKWARD_WEIGHTS]


class Tape:
    """What one training forward keeps for the backward passes: its inputs, weights, dropout seed and reserve.

    Device arrays are kept, not copied: do not overwrite `x`, the initial states or `y` before `backward`.
    """

    def __init__(self, prepared: Prepared, call: Call, stream: object, loans: Loans) -> None:
        self._prepared = prepared
        self._stream_keeper = stream
        self._loans = loans
        self._seed = call.seed
        self._state = call.state
        self._reserve = call.reserve
        self._reserve_is_used_up = False
        self._tensors = {"w": call.tensors["w"]}
        for name in "x", "y", "hx", "cx":
            if name in call.tensors:
                # An alias keeps the memory even if the caller closes the array.
                self._tensors[name] = call.tensors[name].alias()

    @property
    def reserve_bytes(self) -> int:
        """The device memory that it holds, besides the weights and the call's own arrays."""
        return self._prepared.plan.reserve_bytes

    def backward(self, dy: Tensor, dhy: Tensor = None, dcy: Tensor = None) -> tuple[Tensor, ...]:
        """Return `(dx, dhx, dcx, dw)`. `dw` is flat, like `RNN.weights`; `dcx` is None unless LSTM.

        It may be called again. The libraries use their reserve up, so each repeat runs the forward pass again first.
        """
        if dy is None:
            raise TypeError("dy must be an array, not None")
        prepared = self._prepared
        dy = imported("dy", dy, prepared.device, prepared.stream)
        tensors = self._tensors.copy()
        loans = self._loans.copy()
        with prepared.lock:
            prepared.add_inputs(tensors, {"dy": dy, "dhy": dhy, "dcy": dcy}, loans)
            prepared.add_outputs(tensors, _GRADIENTS, self._stream_keeper)
            call = Call(tensors, prepared.workspaces.take(), self._reserve, self._seed, prepared.stream, self._state)
            if self._reserve_is_used_up:
                prepared.add_outputs(tensors, _FORWARD_OUTPUTS, None)
                prepared.plan.run(Pass.FORWARD, call)
            self._reserve_is_used_up = True
            prepared.plan.run(Pass.BACKWARD_DATA, call)
            prepared.plan.run(Pass.BACKWARD_WEIGHTS, call)
        return prepared.results(tensors, _GRADIENTS, dy, loans)
