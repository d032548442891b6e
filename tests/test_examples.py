"""The programs in examples/, and the Python in the docs."""

import hashlib
import re
import shlex
import sys

import pytest

import pymiopen
from helpers import ON_NVIDIA, ROOT, cli, execute, python

WHEEL, WHEEL_SHA256 = (
    "g2p_en-2.1.0-py3-none-any.whl",
    "2a7aabf1fc7f270fcc3349881407988c9245173c2413debbe5432f4a4f31319f",
)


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
        pytest.param("docs/miopen.md", marks=pytest.mark.miopen),
    ],
)
def test_the_examples_in_the_docs_run(page, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    done = python("\n".join(examples), cwd=tmp_path, env=None if "miopen" in page else {"PYMIOPEN_BACKEND": "cpu"})
    assert examples
    assert done.returncode == 0, done.stderr
