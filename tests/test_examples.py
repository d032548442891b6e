"""The programs in examples/, and the Python in the docs."""

import hashlib
import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import pymiopen
from helpers import LOGGING, ON_NVIDIA, ROOT, cli, execute, python

WHEEL, WHEEL_SHA256 = (
    "g2p_en-2.1.0-py3-none-any.whl",
    "2a7aabf1fc7f270fcc3349881407988c9245173c2413debbe5432f4a4f31319f",
)
PAGES_WITH_WRAPPERS = ["miopen", "solvers"] + [
    f"operations/{name}" for name in ("activ", "bnorm", "ctc", "pool", "softmax")
]


def example(name, *arguments, backend, **options):
    done = execute(
        sys.executable, ROOT / f"examples/{name}.py", *arguments, env={"PYMIOPEN_BACKEND": backend}, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def wheel(request, tmp_path):
    kept = request.config.cache.mkdir("g2p") / WHEEL
    if not kept.exists():
        done = execute(sys.executable, "-m", "pip", "download", "--no-deps", "g2p-en==2.1.0", "-d", tmp_path)
        assert done.returncode == 0, done.stderr
        (draft := kept.with_name(tmp_path.name)).write_bytes((tmp_path / WHEEL).read_bytes())
        draft.replace(kept)
    assert hashlib.sha256(kept.read_bytes()).hexdigest() == WHEEL_SHA256
    return kept


def test_a_pretrained_model_pronounces_words(backend, wheel):
    assert example("pronounce", wheel, "Cat", "activationist", backend=backend).splitlines() == [
        "Cat: K AE1 T",
        "activationist: AE2 K T IH0 V EY1 SH AH0 N IH0 S T",
    ]


@pytest.mark.parametrize("backend", ["cpu", *ON_NVIDIA])
def test_training_with_numpy_alone(backend):
    first, *_, last = map(float, re.findall(r"loss (.*)", example("train_numpy", backend=backend)))
    assert first > 0.9
    assert last < 0.02


@pytest.mark.miopen
def test_the_low_level_wrappers():
    assert float(example("low_level", backend="miopen").split()[-1]) < 1e-5


@pytest.fixture(scope="module")
def training_log():
    options = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = execute(sys.executable, ROOT / "examples/train_step.py", env=LOGGING, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def losses_in_pytorch():
    """The same model, data and step as in examples/train_step.py."""
    import torch

    random = np.random.default_rng(0)
    frames = torch.tensor(random.standard_normal((12, 1, 4, 4)))
    conv, lstm = torch.nn.Conv2d(1, 2, 3, padding=1, bias=False), torch.nn.LSTM(32, 8)
    model = torch.nn.Sequential(conv, torch.nn.BatchNorm2d(2), torch.nn.Flatten(), torch.nn.Unflatten(0, (6, 2)), lstm)
    model.double()
    conv.weight.data = torch.tensor(random.standard_normal((2, 1, 3, 3)) / 3)
    lstm_weights = pymiopen.RNN("lstm", 32, 8, backend="reference").state_dict()
    lstm.load_state_dict({name: torch.tensor(value) for name, value in lstm_weights.items()})
    optimiser = torch.optim.SGD(model.parameters(), 0.05)
    for _ in range(2):
        scores = model(frames)[0].log_softmax(2)
        loss = torch.nn.functional.ctc_loss(scores, torch.tensor([1, 5, 5, 7, 2]), [6, 6], [3, 2], reduction="sum")
        yield loss.item()
        loss.backward()
        optimiser.step()


@pytest.mark.miopen
def test_a_training_step_through_the_wrappers_equals_pytorchs(training_log):
    losses = [float(loss) for loss in re.findall(r"the step: ([\d.]+)", training_log)]
    assert losses == pytest.approx(list(losses_in_pytorch()), rel=1e-5)


@pytest.mark.miopen
def test_the_training_steps_log_replays(training_log):
    done = cli("replay - --ops all -i 1 --json", input=training_log)
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert {(record["backend"], record["status"]) for record in records} == {("miopen", "ok")}
    calls = sorted((record["command"].split()[0], *record["passes"], record["count"]) for record in records)
    assert calls == [
        ("bnorm", "backward_data", 1),
        ("bnorm", "forward", 2),
        ("conv", "backward_weights", 1),
        ("conv", "forward", 2),
        ("ctc", "forward", 2),
        ("rnn", "backward_data", 1),
        ("rnn", "backward_weights", 1),
        ("rnn", "forward", 2),
    ]


def test_the_reproducer_line_runs(backend, tmp_path):
    status, line = example("reproducer", backend=backend, cwd=tmp_path).splitlines()
    assert status.startswith(f"ok on {backend}")
    assert "status: ok" in cli(f"{line.removeprefix('pymiopen ')} -i 1 --backend {backend}", cwd=tmp_path).stdout


def test_the_commands_in_the_docs_run(tmp_path):
    """With one shard, and with small logs and results in place of the reader's own."""
    (tmp_path / "train.log").write_text("rnn -m lstm")
    for name in "old", "before", "after", "part-1":
        record = pymiopen.run("rnn -m lstm -i 1", "reference").record
        (tmp_path / f"{name}.jsonl").write_text(record.to_json())
    pages = "".join((ROOT / page).read_text() for page in ("README.md", "docs/replay.md"))
    lines = re.findall(
        r"^pymiopen ((?:replay|compare) .*)", "\n".join(re.findall(r"```sh\n(.*?)```", pages, re.S)), re.M
    )
    assert len(lines) >= 6
    for line in lines:
        words = shlex.split(
            line.replace("$SLURM_ARRAY_TASK_ID", "1").replace("backend miopen", "backend cpu"), comments=True
        )
        done = cli("", *words, cwd=tmp_path, env={"PYMIOPEN_BACKEND": "reference"})
        assert done.returncode == 0 or "regressed" in done.stderr, line


@pytest.mark.parametrize(
    "page",
    [
        *("README.md", "docs/python.md", "docs/weights.md", "docs/frameworks.md", "docs/replay.md"),
        "docs/diagnose.md",
        *(pytest.param(f"docs/{name}.md", marks=pytest.mark.miopen) for name in PAGES_WITH_WRAPPERS),
    ],
)
def test_the_examples_in_the_docs_run(page, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    done = python("\n".join(examples), cwd=tmp_path, env={"PYMIOPEN_BACKEND": "cpu"})
    assert examples
    assert done.returncode == 0, done.stderr
