"""MIOpen's own calls through the wrappers, from a Handle to the weights' gradient. It needs libMIOpen."""

import numpy as np
from numpy.typing import ArrayLike

from pymiopen import RNN, DeviceArray, Handle, RNNDescriptor, StepPasses, TensorDescriptor

STEPS, BATCH, INPUT, HIDDEN = 5, 4, 6, 8

# The float64 back end gives the weights, and the answer to check against.
reference = RNN("lstm", INPUT, HIDDEN, backend="reference")
host_x = np.random.default_rng(0).standard_normal((STEPS, BATCH, INPUT))
host_dy = np.ones((STEPS, BATCH, HIDDEN))

with (
    Handle() as handle,
    RNNDescriptor("lstm", INPUT, HIDDEN) as rnn,
    TensorDescriptor((BATCH, INPUT)) as step,
    StepPasses(handle, rnn, [step] * STEPS) as passes,
):

    def upload(values: ArrayLike) -> DeviceArray:
        return DeviceArray.from_numpy(np.asarray(values, np.float32), handle.device)

    x, dy, w = upload(host_x), upload(host_dy), upload(reference.weights)
    dx, y, dw = (DeviceArray(like.shape, "float32", handle.device) for like in (x, dy, w))
    print(f"workspace: {passes.workspace_size} bytes, reserve: {passes.reserve_size} bytes")

    reserve = passes.new_reserve()
    passes.forward(x, w, y, reserve=reserve)
    passes.backward_data(y, dy, w, dx, reserve)
    passes.backward_weights(x, y, dw, reserve)
    forget_gate = rnn.get_layer_param(handle, dw, layer=0, param_id=1).numpy()

*_, expected = reference.forward_training(host_x)[1].backward(host_dy)
difference = abs(forget_gate - reference.gradient(expected, "weight_ih", gate="forget")).max()
print(f"the forget gate's gradient is off by {difference:.1e}")
