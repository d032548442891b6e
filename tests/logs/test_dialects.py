"""The log reader learns an operation from its row in the catalog."""

import json
import subprocess
import sys
from pathlib import Path

BLUR_PREFIX = "MIOpen(HIP): Command [LogCmdGaussianBlurring] ./bin/MIOpenDriver "
BLUR = "blur -x 4 -y 3 -m blur -t 1"
RNN_PREFIX = "MIOpen(HIP): Command [LogCmdRNN] ./bin/MIOpenDriver "
RNN = "rnn -n 4 -W 16 -H 8 -l 2 -b 1 -m gru -p 0 -r 0 -k 3 -c 0 -F 1 -t 1 -w 1"


def test_a_second_operation_needs_only_its_row():
    lines = [
        "3 -m sharpen -t 1",
        BLUR_PREFIX + BLUR,
        BLUR,
        f"{RNN_PREFIX}{RNN}{BLUR_PREFIX}{BLUR}Epoch 2",
        BLUR_PREFIX + "blur -x 4 -y",
        BLUR_PREFIX[:-10],
        "$ ./MIOpenDriver blurint8 --height=9 -m",
        "  sharpen -x 2",
        "the blur is strong",
        "MIOpenDriver warp -n 1",
    ]
    script = Path(__file__).with_name("made_up_operation.py")
    done = subprocess.run([sys.executable, script], input="\n".join(lines), capture_output=True, text=True)
    assert done.stderr == ""
    assert json.loads(done.stdout) == {
        "commands": [[2, BLUR], [1, RNN], [1, "blurint8 -x 2 -y 9 -m sharpen -t 1"]],
        "skipped": {"warp": 1},
        "invalid": [1, 5, 6],
    }
