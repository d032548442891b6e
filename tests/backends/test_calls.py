"""A call brings all of its memory, and a plan may count on none of its contents."""

import numpy as np
import pytest

from pymiopen import DeviceArray, UnsupportedError, backends
from pymiopen.driver.bench import Bench
from pymiopen.driver.verify import verify
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.data import generate_inputs


@pytest.mark.parametrize(
    "command",
    [
        "rnn -m lstm -n 5,4,2 -k 4 -W 7 -H 9 -l 2 -r 1 -b 1",
        "rnn -m gru -n 3 -k 4 -W 7 -H 9 -l 3 -b 1 -c 1",
        "rnnfp16 -m relu -n 3 -k 4 -W 9 -H 9 -l 2 -p 1",
        "rnn_seq -m gru -n 4 -k 5 -K 3,5,0,3 -I 2 -W 7 -H 9 -l 2 -b 1",
        "rnn_seq -m lstm -n 4 -k 5 -K 4,2,0 -W 7 -H 9 -r 1 -b 1 -c 1",
        "rnn_seq -m lstm -n 4 -k 5 -K 4,2,0 -W 7 -H 9 -l 2 -b 1",
    ],
)
def test_each_round_may_have_another_workspace_and_reserve_full_of_nan(backend, command):
    problem = parse(command).problem
    inputs = generate_inputs(problem, 0, {})
    opened = backends.open_backend(backend)
    bench = Bench(opened, problem, inputs)
    for _ in range(2):  # so that a back end with graphs has captured the first addresses
        bench.round()
    for name in "workspace", "reserve":
        if (old := getattr(bench.call, name)) is not None:
            setattr(bench.call, name, DeviceArray.from_numpy(np.full(old.nbytes, 0xFF, np.uint8), opened.device))
    verdict = verify(problem, inputs, bench.observed_round())
    assert verdict.status == "ok", verdict.message


def test_an_operation_that_a_back_end_lacks_is_unsupported():
    with pytest.raises(UnsupportedError, match="the cpu back end has no fft"):
        backends.open_backend("cpu").implementation("fft")
