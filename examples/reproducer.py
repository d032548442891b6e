"""From a torch.nn.LSTM and a batch to a verified line that anyone can run. It writes case.npz."""

import sys

import numpy as np
import torch

import pymiopen

model = torch.nn.LSTM(6, 8, num_layers=2, bidirectional=True, batch_first=True)
batch, lengths = torch.randn(4, 5, 6), [3, 5, 1, 3]

rnn = pymiopen.RNN.from_weights(model)
rnn.save_case("case.npz", batch, lengths=lengths, batch_first=True)
command = rnn.command(batch, lengths, batch_first=True)

record = pymiopen.run(command, inputs=np.load("case.npz")).record
print(f"{record.status} on {record.backend}; the worst error is {max(record.errors.values(), default=0):.1e}")
print(f"pymiopen {command} --load case.npz")
sys.exit(record.message if record.failed else 0)
