"""An NVIDIA GPU that is present but cannot be used. The CUDA rig plays it, in a fresh process."""

import json
import os

import pytest

from helpers import cli, python

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif("HOST_CUDA_INCLUDE" not in os.environ, reason="needs the CUDA rig, to play another driver"),
]

OLD_DRIVER = {"HOST_CUDA_DRIVER": "12080"}
TOO_OLD = "NVIDIA's driver supports CUDA 12.8, and the installed packages need CUDA 13"
UPDATE = "update the driver to one that supports CUDA 13"
# `auto` less its first choice, since this machine may have a MIOpen.
CHOOSE = "from pymiopen import backends; print(backends.first_usable(backends.AUTO[1:], 0).name)"


def test_with_an_old_driver_auto_moves_to_the_cpu_and_says_once_what_to_do():
    done = python(CHOOSE, env=OLD_DRIVER)
    assert done.stdout == "cpu\n", done.stderr
    assert f"passing over the cuda back end: {TOO_OLD}; {UPDATE}" in done.stderr
    assert done.stderr.count("passing over") == 1


@pytest.mark.parametrize("name", ["cuda", "cudnn"])
def test_with_an_old_driver_a_named_back_end_is_unavailable(name):
    done = cli(f"rnn --backend {name}", env=OLD_DRIVER)
    assert (done.returncode, done.stderr) == (3, f"error: {TOO_OLD}; {UPDATE} (see `pymiopen info`)\n")


def test_any_driver_of_the_packages_major_release_will_do():
    for version in "13000", "14010":
        assert python(CHOOSE, env={"HOST_CUDA_DRIVER": version}).stdout == "cuda\n"


def test_a_gpu_that_fails_to_start_is_passed_over_with_the_reason():
    taken = {"HOST_CUDA_TAKEN": "1"}
    reason = "cuDevicePrimaryCtxRetain failed with CUDA_ERROR_DEVICE_UNAVAILABLE"
    done = python(CHOOSE, env=taken)
    assert done.stdout == "cpu\n", done.stderr
    assert f"passing over the cuda back end: {reason}" in done.stderr
    done = cli("replay - --backend cuda", input="rnn -n 1", env=taken)
    assert done.returncode == 3
    assert reason in done.stderr
    assert json.loads(cli("info --json", env=taken).stdout)["backends"]["cuda"]["reason"] == reason
