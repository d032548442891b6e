"""PyTorch's own entries for the three layers, in `module_db`, with ours in their place.

Importing them changes global settings of PyTorch and Hypothesis, so they run in a process of their own.
"""

import itertools
import json
import os
import re
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import redirect_stderr

from helpers import LOGGING, execute, logged_lines


def test_every_entry_passes_and_fp32_runs_on_our_kernels():
    done = execute(sys.executable, __file__, env=LOGGING | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert done.returncode == 0, done.stderr
    # 128 samples, of which 16 have projections, each in training and in evaluation; and 14 errors for each layer.
    assert json.loads(done.stdout) == {
        "float32 ours": 224,
        "float32 torch.nn": 32,
        "float64 torch.nn": 256,
        "errors": 84,
    }


def check_sample(theirs_class, ours_class, sample, dtype, training):
    """Returns who ran it."""
    import torch
    from torch.utils._pytree import tree_leaves

    made, given = sample.constructor_input, sample.forward_input
    theirs = theirs_class(*made.args, **made.kwargs).to(dtype).train(training)
    ours = ours_class(*made.args, **made.kwargs).to(dtype).train(training)
    ours.load_state_dict(theirs.state_dict())

    def results(module):
        outputs = tree_leaves(module(*given.args))
        leaves = [tensor for tensor in tree_leaves(given.args) if tensor is not None and tensor.requires_grad]
        loss = sum(output.sin().sum() for output in outputs if output is not None and output.is_floating_point())
        return outputs, torch.autograd.grad(loss, [*leaves, *module.parameters()], retain_graph=True)

    with tempfile.TemporaryFile("w+") as log, redirect_stderr(log), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = results(ours)
        if torch.is_tensor(given.args[0]):
            torch.testing.assert_close(ours(*given.args), sample.reference_fn(ours, *given.args))
        log.seek(0)
        passes = logged_lines(log.read())
    torch.testing.assert_close(got, results(theirs), rtol=1e-4, atol=1e-5)
    fallbacks = [warning for warning in caught if "so torch.nn runs" in str(warning.message)]
    assert len(fallbacks) == (0 if passes else 1)
    return "ours" if passes else "torch.nn"


def check_error(ours_class, case):
    made, given = case.module_error_input.constructor_input, case.module_error_input.forward_input
    try:
        ours_class(*made.args, **made.kwargs)(*given.args)
    except case.error_type as error:
        message = str(error)
    else:
        message = "nothing was raised"
    assert re.search(case.error_regex, message), message


def check_all():
    import torch
    from torch.testing._internal.common_modules import module_db

    import pymiopen.torch

    torch.manual_seed(0)
    counts = Counter()
    entries = [entry for entry in module_db if entry.module_cls in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN)]
    for entry, dtype in itertools.product(entries, (torch.float32, torch.float64)):
        ours_class = getattr(pymiopen.torch, entry.module_cls.__name__)
        options = {"device": "cpu", "dtype": dtype, "requires_grad": True}
        for training in True, False:
            for sample in entry.module_inputs_func(entry, **options, training=training, with_packed_sequence=True):
                runner = check_sample(entry.module_cls, ours_class, sample, dtype, training)
                counts[f"{str(dtype).removeprefix('torch.')} {runner}"] += 1
        for case in entry.module_error_inputs_func(entry, **options, training=True):
            check_error(ours_class, case)
            counts["errors"] += 1
    return counts


if __name__ == "__main__":
    print(json.dumps(check_all()))
