"""Write the files that pin a release: `python record_release.py FOLDER`, with that release installed.

It uses the public interface alone, so it runs on any release. A folder is written once and never changed.
"""

import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import pymiopen
import pymiopen.torch
from interface import describe_interface

LOG = (
    b"3\trnn -m gru -n 4,3 -k 2 -i 1\nrnn_seqfp16 -m lstm -n 2 -K 3,5 -I 3 -l 2 -U 1 -P 0.5 -L 7\nrnn -H 0\nconv -n 1\n"
)


def record_driver_files(folder):
    log = pymiopen.read_logs(io.BytesIO(LOG))
    report = pymiopen.replay(log, "reference", iterations=1, output=folder / "results.jsonl")
    comparison = pymiopen.compare(report, report, threshold=1.1)
    result = pymiopen.run("rnn -m tanh -n 2 -W 3 -H 2 -i 1", "reference")
    for name, value in {"log": log, "report": report, "comparison": comparison, "result": result}.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    (folder / "report.txt").write_text(report.text())
    (folder / "comparison.txt").write_text(comparison.text())
    for name in "rnn", "rnnbfp16":
        words = f"{name} -m lstm -n 3,2 -k 2 -W 3 -H 2 -b 1 -i 1 --seed 5 --backend reference --save".split()
        subprocess.run([sys.executable, "-m", "pymiopen", *words, folder / f"case-{name}.npz"], check=True)


def record_networks(folder):
    x = np.random.default_rng(0).standard_normal((2, 4, 3)).astype(np.float32)
    rnn = pymiopen.RNN("lstm", 3, 2, 2, bidirectional=True, dropout=0.25, backend="cpu", seed=7)
    rnn.batch_first = True
    rnn.forward_training(x)  # the pickle must carry the next dropout seed, not the first
    rnn.save_weights(folder / "weights.npz", "encoder.")
    rnn.save_weights(folder / "weights.safetensors", "encoder.")
    rnn.save_case(folder / "case-call.npz", x)
    values = {
        "rnn": rnn,
        "network": rnn.network,
        "layout": pymiopen.Layout.BATCH_FIRST,
        "memory": pymiopen.Memory(64, 128),
        "errors": [pymiopen.BadParmError("miopenCreate", 3), pymiopen.BackendUnavailableError("none", hint="get it")],
    }
    torch.manual_seed(0)
    layers = [getattr(pymiopen.torch, name)(3, 2, 2, backend="cpu") for name in pymiopen.torch.__all__]
    with torch.no_grad():
        expected = {f"{type(layer).__name__}_y": layer(torch.from_numpy(x))[0].numpy() for layer in layers}
    torch.save(layers, folder / "layers.pt")
    for name, value in values.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    np.savez(folder / "expected.npz", x=x, weights=rnn.weights, y=rnn(x)[0], **expected)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    record_driver_files(folder)
    record_networks(folder)
    entries = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in describe_interface().items())
    (folder / "interface.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")
