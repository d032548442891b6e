"""What the extras bring, and what the user is told to install. pip is never run."""

import ast
import re

import pytest
from packaging.requirements import Requirement

from helpers import ROOT, WITHOUT_CUDA_RIG, execute, python

CUDNN_8 = """
long cudnnGetVersion(void) { return 8907; }
const char *cudnnGetErrorString(int status) { return "SOME_STATUS"; }
"""

HINT = """
from pymiopen import BackendUnavailableError
from pymiopen.libraries.cudnn import load_cudnn
try:
    load_cudnn()
except BackendUnavailableError as error:
    print(error.hint)
"""


def packages(key):
    """The names in one of pyproject.toml's lists. Python 3.10 has no reader of TOML."""
    listed = re.search(rf"^{key} = (\[.*?\])$", (ROOT / "pyproject.toml").read_text(), re.MULTILINE | re.DOTALL)
    return [Requirement(text).name for text in ast.literal_eval(listed[1])]


def test_only_the_cudnn_extra_brings_the_wheel_that_would_overwrite_pytorchs():
    assert "nvidia-cudnn-cu13" not in packages("cuda")
    assert packages("cudnn") == ["pymiopen", "nvidia-cudnn-cu13"]


def test_the_command_for_musl_names_every_dependency_but_hip_python():
    command = re.search(
        r"^pip install ([\w. ]+)\npip install --no-deps \.$", (ROOT / "docs/backends.md").read_text(), re.M
    )
    assert command
    assert [*command[1].split(), "hip-python"] == packages("dependencies")


@pytest.fixture
def unusable_cudnn(tmp_path):
    """An environment whose cuDNN is too old. cuda-pathfinder takes a loaded library before any other."""
    pytest.importorskip("cuda.pathfinder")
    sonames = "libcudnn.so.9", "libcublasLt.so.13"
    for soname in sonames:
        options = "-shared", "-fPIC", f"-Wl,-soname,{soname}", "-o", tmp_path / soname
        execute("cc", *options, "-x", "c", "-", input=CUDNN_8, check=True)
    return WITHOUT_CUDA_RIG | {"LD_PRELOAD": ":".join(str(tmp_path / soname) for soname in sonames)}


def test_the_hint_for_cudnn_is_its_extra_unless_that_would_overwrite_another_cudnn(unusable_cudnn, tmp_path):
    assert python(HINT, env=unusable_cudnn).stdout.endswith("pip install '.[cudnn]'\n")
    wheel = tmp_path / "nvidia_cudnn_cu12-8.9.7.dist-info"
    wheel.mkdir()
    (wheel / "METADATA").write_text("Name: nvidia-cudnn-cu12\nVersion: 8.9.7\n")
    hint = python(HINT, env=unusable_cudnn | {"PYTHONPATH": str(tmp_path)}).stdout
    assert "in another environment" in hint
    assert "would overwrite nvidia-cudnn-cu12" in hint
