import os

import pytest
from hypothesis import settings

import pymiopen
from helpers import NVIDIA, ROOT, missing
from pymiopen.backends import open_backend

pytest.register_assert_rewrite("cuda_helpers", "log_helpers")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

for _name in ("PYMIOPEN_BACKEND", "MIOPEN_ENABLE_LOGGING_CMD"):
    os.environ.pop(_name, None)
os.environ.setdefault("PYMIOPEN_CACHE", str(ROOT / ".pytest_cache/kernels"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("miopen") or item.get_closest_marker("rig"):
        try:
            open_backend("miopen")
        except pymiopen.BackendUnavailableError as error:
            missing(os.environ.get("PYMIOPEN_RIG_FAILURE") or f"{error}; scripts/test sets it up")
    if item.get_closest_marker("rig") and "HOST_ROCM_CC" not in os.environ:
        pytest.skip("needs the host rig's fault injection or block count")
    for name in filter(item.get_closest_marker, NVIDIA):
        try:
            open_backend(name)
        except pymiopen.BackendUnavailableError as error:
            (missing if name == "cuda" else pytest.skip)(str(error))  # the rig has no cuDNN


@pytest.fixture(
    params=[
        "reference",
        "cpu",
        pytest.param("miopen", marks=pytest.mark.miopen),
        pytest.param("cuda", marks=pytest.mark.cuda),
        pytest.param("cudnn", marks=pytest.mark.cudnn),
    ]
)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def handle():
    with pymiopen.Handle() as handle:
        yield handle
