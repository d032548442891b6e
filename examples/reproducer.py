"""From a PyTorch layer and a batch to a verified line that anyone can run. It writes the folder `case`."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pack_padded_sequence

import pymiopen
import pymiopen.torch

model = torch.nn.LSTM(6, 8, num_layers=2, bidirectional=True, batch_first=True)
batch = pack_padded_sequence(torch.randn(4, 5, 6), [3, 5, 1, 3], batch_first=True, enforce_sorted=False)

# This gives the call that PyTorch makes of MIOpen. `RNN.command` gives pymiopen's own, which avoids known faults.
with pymiopen.torch.capture(model, "case", modules=[""]):
    model(batch)
arrays = max(Path("case").glob("*.npz"), key=lambda path: path.stat().st_mtime)  # earlier cases are kept
command = arrays.with_suffix(".txt").read_text().strip()

record = pymiopen.run(command, inputs=np.load(arrays)).record
print(f"{record.status} on {record.backend}; the worst error is {max(record.errors.values(), default=0):.1e}")
print(f"pymiopen {command} --load {arrays}")
sys.exit(record.message if record.failed else 0)
