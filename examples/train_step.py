"""One training step of a convolution, batch norm, LSTM and CTC model, through the wrappers. It needs libMIOpen.

The model reads clips of small frames, and gives a class for each frame. To get a log for `pymiopen replay --ops all`:

    MIOPEN_ENABLE_LOGGING_CMD=1 python examples/train_step.py > train.log 2>&1
"""

import numpy as np
from numpy.typing import ArrayLike

from pymiopen import (
    RNN,
    BatchNorm,
    ConvolutionDescriptor,
    CTCLossDescriptor,
    DeviceArray,
    Handle,
    RNNDescriptor,
    StepPasses,
    TensorDescriptor,
)

STEPS, CLIPS, SIDE, CHANNELS, CLASSES = 6, 2, 4, 2, 8  # class 0 is CTC's blank
FEATURES = CHANNELS * SIDE * SIDE
LABELS = [[1, 5, 5], [7, 2]]
LEARNING_RATE = 0.05

handle = Handle()


def upload(values: ArrayLike) -> DeviceArray:
    return DeviceArray.from_numpy(np.asarray(values, np.float32), handle.device)


def empty(*shape: int) -> DeviceArray:
    return DeviceArray(shape, "float32", handle.device)


# Frames lie step after step, so the LSTM can read the convolution's output as [STEPS, CLIPS, FEATURES].
frames_desc = TensorDescriptor((STEPS * CLIPS, 1, SIDE, SIDE))
filters_desc = TensorDescriptor((CHANNELS, 1, 3, 3))
conv = ConvolutionDescriptor(handle, padding=1)
maps_desc = TensorDescriptor(conv.output_shape(frames_desc, filters_desc))
norm = BatchNorm(handle, maps_desc)
lstm = StepPasses(handle, RNNDescriptor("lstm", FEATURES, CLASSES), [TensorDescriptor((CLIPS, FEATURES))] * STEPS)
ctc = CTCLossDescriptor(handle)
targets = ctc.targets((STEPS, CLIPS, CLASSES), np.concatenate(LABELS), [len(each) for each in LABELS], [STEPS] * CLIPS)

random = np.random.default_rng(0)
frames = upload(random.standard_normal(frames_desc.shape))
weights = {
    "filters": upload(random.standard_normal(filters_desc.shape) / 3),
    "scale": upload(np.ones(CHANNELS)),
    "shift": upload(np.zeros(CHANNELS)),
    "lstm": upload(RNN("lstm", FEATURES, CLASSES, backend="reference").weights),
}
gradients = {name: empty(*array.shape) for name, array in weights.items()}
maps, normalised, d_maps, d_normalised = (empty(*maps_desc.shape) for _ in range(4))
logits, d_logits = empty(STEPS, CLIPS, CLASSES), empty(STEPS, CLIPS, CLASSES)
losses = empty(CLIPS)
reserve = lstm.new_reserve()


def forward() -> float:
    conv.forward(frames_desc, frames, filters_desc, weights["filters"], maps_desc, maps)
    norm.forward_training(maps, normalised, weights["scale"], weights["shift"])
    lstm.forward(normalised, weights["lstm"], logits, reserve=reserve)
    ctc.loss(logits, targets, losses, d_logits)
    return float(losses.numpy().sum())


def backward() -> None:
    lstm.backward_data(logits, d_logits, weights["lstm"], d_normalised, reserve)
    lstm.backward_weights(normalised, logits, gradients["lstm"], reserve)
    norm.backward(maps, d_normalised, d_maps, weights["scale"], gradients["scale"], gradients["shift"])
    conv.backward_weights(maps_desc, d_maps, frames_desc, frames, filters_desc, gradients["filters"])


print(f"loss before the step: {forward():.6f}")
backward()
for name, array in weights.items():
    array.write(array.numpy() - LEARNING_RATE * gradients[name].numpy())
print(f"loss after the step: {forward():.6f}")
