"""CTCLossDescriptor, on the real library."""

import numpy as np
import pytest
import torch

import pymiopen
from helpers import assert_close, random
from pymiopen import CTCLossDescriptor, DeviceArray

pytestmark = pytest.mark.miopen

SHAPE = (10, 2, 6)
TARGETS = {"shape": SHAPE, "labels": [1, 1, 5, 2, 3], "label_lengths": [3, 2], "input_lengths": [10, 7]}


def arrays(handle):
    """x, and the loss and dx full of NaN."""
    values = random(0, *SHAPE), np.full(2, np.nan, "f4"), np.full(SHAPE, np.nan, "f4")
    return [DeviceArray.from_numpy(array, handle.device) for array in values]


def test_it_agrees_with_pytorch_even_past_a_sequences_end(handle):
    """MIOpen itself leaves those steps of dx as they were."""
    x, loss, dx = arrays(handle)
    labels = np.array(TARGETS["labels"], np.int32)
    with CTCLossDescriptor(handle) as ctc:
        targets = ctc.targets(**TARGETS | {"labels": labels})
        labels[:] = 99  # the targets have their own copy
        ctc.loss(x, targets, loss, dx)
    logits = torch.tensor(x.numpy(), dtype=torch.float64, requires_grad=True)
    expected = torch.ctc_loss(logits.log_softmax(2), torch.tensor(TARGETS["labels"]), [10, 7], [3, 2], reduction=0)
    expected.sum().backward()
    assert_close([loss.numpy(), dx.numpy()], [expected.detach().numpy(), logits.grad.numpy()])


def test_its_properties_ask_the_library(handle):
    ctc = CTCLossDescriptor(handle, blank=3, apply_softmax=False)
    assert (ctc.blank, ctc.apply_softmax) == (3, False)
    ctc.close()
    with pytest.raises(pymiopen.ClosedError):
        ctc.targets(**TARGETS | {"labels": [1, 1, 5, 2, 4]})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shape": (10, 12)}, r"\[steps, sequences, classes\]"),
        ({"labels": [1, 1, 5, 2]}, "add up to 5, but there are 4 labels"),
        ({"labels": [[1, 1, 5], [2, 3, 0]]}, "labels must have one axis"),
        ({"labels": [1, 1, 5, 2, -1]}, "not a class"),
        ({"labels": [1, 1, 5, 2, 0]}, "the blank"),
        ({"labels": [1, 1, 5, 2, 2.5]}, "labels"),
        ({"label_lengths": [5]}, "each of x's 2 sequences"),
        ({"label_lengths": [6, -1]}, "a label length must be at least 0"),
        ({"label_lengths": [5, 0]}, "sequence 1 has no labels"),
        ({"input_lengths": [11, 7]}, "an input length must be between 1 and 10, not 11"),
        ({"input_lengths": [10, 0]}, "an input length must be between 1 and 10, not 0"),
        ({"input_lengths": [3, 7]}, "its 3 labels need 4"),
        ({"shape": (2**20, 2, 2**10)}, "can index a workspace"),
        ({"shape": (2**22, 2, 6)}, "an image of the softmax layer"),
    ],
)
def test_bad_targets(handle, changes, message):
    with pytest.raises(ValueError, match=message):
        CTCLossDescriptor(handle).targets(**TARGETS | changes)


def test_a_blank_that_is_no_class(handle):
    """MIOpen would take the nearest class."""
    with pytest.raises(ValueError, match="blank must be at least 0"):
        CTCLossDescriptor(handle, blank=-1)
    with pytest.raises(ValueError, match="the blank is class 6, but x has only 6"):
        CTCLossDescriptor(handle, blank=6).targets(**TARGETS)


def test_bad_arrays_never_reach_the_library(handle):
    ctc = CTCLossDescriptor(handle)
    targets = ctc.targets(**TARGETS)
    x, loss, dx = arrays(handle)
    with pytest.raises(ValueError, match="loss must have 2 elements"):
        ctc.loss(x, targets, dx, dx)
    with pytest.raises(TypeError, match="x must be float32"):
        ctc.loss(DeviceArray(SHAPE, "float16", handle.device), targets, loss, dx)
    with pytest.raises(ValueError, match="must not share memory"):
        ctc.loss(x, targets, loss, x)
    with pytest.raises(ValueError, match=f"at least {targets.workspace_bytes} bytes"):
        ctc.loss(x, targets, loss, dx, DeviceArray(targets.workspace_bytes - 1, "uint8", handle.device))
    for other in CTCLossDescriptor(handle, blank=1), CTCLossDescriptor(handle, apply_softmax=False):
        with pytest.raises(TypeError, match="this descriptor's targets"):
            other.loss(x, targets, loss, dx)
