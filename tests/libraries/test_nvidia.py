"""How failures of cuDNN and cuBLAS become exceptions. A stand-in library plays both, in a fresh process."""

import json

import pytest

from helpers import WITHOUT_CUDA_RIG, execute, python

pytest.importorskip("cuda.pathfinder")

# The two SetStream functions return their stream argument as the status.
STAND_IN = """
long cudnnGetVersion(void) { return 91201; }
int cudnnSetStream(void *handle, long stream) { return stream; }
int cublasSetStream_v2(void *handle, long stream) { return stream; }
const char *cudnnGetErrorString(int status) { return "SOME_STATUS"; }
const char *cublasGetStatusString(int status) { return "SOME_STATUS"; }
"""

CALL = """
import json
from pymiopen.libraries.cublas import load_cublas
from pymiopen.libraries.cudnn import load_cudnn
try:
    {call}
except Exception as error:
    print(json.dumps([type(error).__name__, str(error), getattr(error, "cause", None)]))
"""


@pytest.fixture(scope="module")
def failure_of(tmp_path_factory):
    """Runs a line of Python against the stand-ins, and gives its exception's type, message and cause."""
    folder = tmp_path_factory.mktemp("nvidia")
    sonames = "libcudnn.so.9", "libcublas.so.13", "libcublasLt.so.13"
    for soname in sonames:
        options = "-shared", "-fPIC", f"-Wl,-soname,{soname}", "-o", folder / soname
        execute("cc", *options, "-x", "c", "-", input=STAND_IN, check=True)
    # cuda-pathfinder takes a library that is already loaded before any other.
    env = WITHOUT_CUDA_RIG | {"LD_PRELOAD": ":".join(str(folder / soname) for soname in sonames)}

    def run(call):
        done = python(CALL.format(call=call), env=env)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    ("library", "function", "status", "kind"),
    [
        ("cudnn", "SetStream", 2000, "DeviceError"),
        ("cudnn", "SetStream", 4004, "OutOfMemoryError"),
        ("cublas", "SetStream_v2", 7, "DeviceError"),
        ("cublas", "SetStream_v2", 3, "OutOfMemoryError"),
    ],
)
def test_a_bad_status_raises_with_a_cause(failure_of, library, function, status, kind):
    name = library + function
    failure = failure_of(f"load_{library}().{function}(None, {status})")
    assert failure == [kind, f"{name} failed with SOME_STATUS", f"{name}: SOME_STATUS"]


def test_what_cudnn_does_not_support_is_not_a_device_error(failure_of):
    failure = failure_of("load_cudnn().SetStream(None, 3001)")
    assert failure == ["UnsupportedError", "cudnnSetStream failed with SOME_STATUS", None]
