"""The host rig's strict mode: that it follows HIP's rules, and that its checks fire."""

import os
import signal

import pytest

from helpers import python

pytestmark = [
    pytest.mark.rig,
    pytest.mark.skipif(os.environ.get("HOST_ROCM_STRICT", "0") == "0", reason="needs HOST_ROCM_STRICT=1"),
]

# Bare HIP calls, for a child process. `a` and `b` are device blocks of zeros; `done` tells whether a stream is idle.
BARE = """
from ctypes import *
hip = CDLL("libamdhip64.so")
def new(function, *arguments):
    assert getattr(hip, function)(byref(made := c_void_p()), *arguments) == 0
    return made
def done(stream):
    return {0: True, 600: False}[hip.hipStreamQuery(stream)]
def fill(block, value, stream):
    return hip.hipMemsetAsync(block, value, 8, stream)
def read(block, stream):
    hip.hipMemcpyAsync(host := create_string_buffer(8), block, 8, 2, stream)
    return host.raw[0]
a, b, event = new("hipMalloc", 8), new("hipMalloc", 8), new("hipEventCreate")
blocking, one, other = (new("hipStreamCreateWithFlags", flags) for flags in (0, 1, 1))
blas = new("rocblas_create_handle")
def multiply(stream):
    hip.rocblas_set_stream(blas, stream)
    assert hip.rocblas_sgemv(blas, 111, 1, 1, byref(c_float(1)), a, 1, a, 1, byref(c_float(0)), b, 1) == 0
def order(later, earlier):
    hip.hipEventRecord(event, earlier), hip.hipStreamWaitEvent(later, event, 0)
fill(a, 0, None), fill(b, 0, None), hip.hipDeviceSynchronize()
"""


@pytest.mark.parametrize(
    "code",
    [
        "fill(a, 1, one)\n"
        "assert (done(one), read(a, other), read(a, None), read(a, one), done(one)) == (0, 0, 0, 1, 1)",
        "fill(a, 1, blocking); assert (done(None), read(a, one), read(a, None)) == (0, 0, 1)",
        "fill(a, 1, None); assert (read(a, one), read(a, blocking)) == (0, 1)",
        "fill(a, 1, one); hip.hipEventRecord(event, one); fill(a, 2, one); hip.hipStreamWaitEvent(other, event, 0)\n"
        "assert (hip.hipEventQuery(event), read(a, other), hip.hipEventQuery(event), done(one)) == (600, 1, 0, 0)",
        "fill(a, 1, one); hip.hipFree(b); assert read(a, other) == 1",
        "fill(a, 1, blocking); hip.hipMemcpy(b, bytes(8), 8, 1); assert read(a, other) == 1",
        "host = create_string_buffer(b'1', 8); hip.hipMemcpyAsync(a, host, 8, 1, one); host[0] = b'2'\n"
        "assert (read(a, other), read(a, one)) == (0, ord('1'))",
        "pinned = new('hipHostMalloc', 8, 0); hip.hipMemcpyAsync(pinned, a, 8, 2, one); early = string_at(pinned, 1)\n"
        "hip.hipStreamSynchronize(one); assert (early + string_at(pinned, 1)).hex() == 'ff00'",
        "hip.host_rocm_fail_launch(2); assert [fill(a, 1, one) for _ in range(3)] == [0, 719, 0]",
        "hip.host_rocm_fail_allocation(2); assert [hip.hipMalloc(byref(a), 8) for _ in range(3)] == [0, 2, 0]",
    ],
    ids="late null-waits waits-for-null event free memcpy pageable pinned nth-launch nth-allocation".split(),  # noqa: SIM905
)
def test_hip_s_rules(code):
    done = python(BARE + code)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "code",
    [
        "multiply(one); hip.hipStreamSynchronize(one); multiply(other)",
        "multiply(one); order(other, one); multiply(other); assert not done(one)",
        "multiply(one); order(blocking, one); order(other, blocking); multiply(other)",
        "multiply(blocking); multiply(None); multiply(blocking)",
        "multiply(one); hip.rocblas_set_stream(blas, other); hip.hipStreamDestroy(one); multiply(other)",
    ],
    ids=["host-wait", "event", "two-events", "null-stream", "destroyed-after"],
)
def test_a_blas_handle_may_change_streams_in_order(code):
    done = python(BARE + code)
    assert done.returncode == 0, done.stderr


def test_blas_handles_are_counted():
    done = python(
        f"{BARE}count = hip.host_rocm_live_blas_handles\n"
        "new('rocblas_create_handle'); print(count()); hip.rocblas_destroy_handle(blas); print(count())"
    )
    assert done.stdout.split() == ["2", "1"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("string_at(a, 1)", None),
        ("fill(a, 1, one); read(a, one); memset(a, 0, 1)", None),
        ("hip.hipFree(a); new('hipMalloc', 8); hip.hipFree(a)", "double free"),
        ("hip.hipFree(c_void_p(a.value + 4))", "not the start of a block"),
        ("hip.hipFree(create_string_buffer(8))", "not the start of a block"),
        ("hip.hipFree(a); fill(a, 1, one)", "after it was freed"),
        ("hip.hipMemcpy(a, bytes(9), 9, 1)", "overrun a block of 8"),
        ("hip.hipMemcpy(a, bytes(8), 8, 3)", "is not device memory"),
        ("hip.hipStreamDestroy(one); fill(a, 1, one)", "was destroyed"),
        ("multiply(one); hip.hipStreamDestroy(one); multiply(other)", "a rocBLAS handle still had it"),
        ("multiply(one); multiply(other)", "does not wait for its work"),
        ("multiply(None); multiply(other)", "does not wait for its work"),
        ("fill(a, 1, one); order(other, one); multiply(one); multiply(other)", "does not wait for its work"),
        ("multiply(one); order(one, other); multiply(other)", "does not wait for its work"),
        ("hip.hipSetDevice(1); fill(a, 1, None)", "memory of device 0 is used on device 1"),
        ("hip.hipSetDevice(1); fill(new('hipMalloc', 8), 1, one)", "stream of device 0 is used on device 1"),
        (
            "hip.hipSetDevice(1); extra = (c_void_p * 5)(1, addressof(a), 2, addressof(size := c_size_t(8)), 3)\n"
            "hip.hipExtModuleLaunchKernel(None, *[1] * 6, c_size_t(), None, None, extra, None, None, 0)",
            "memory of device 0 is used on device 1",
        ),
        (
            "hip.hipSetDevice(1); f = byref(c_float(1))\n"
            "hip.rocblas_sgemv(new('rocblas_create_handle'), 111, 1, 1, f, a, 1, a, 1, f, b, 1)",
            "memory of device 0 is used on device 1",
        ),
    ],
)
def test_a_misuse_ends_the_process(code, message, tmp_path):
    done = python(f"{BARE}print('ready', flush=True)\n{code}", cwd=tmp_path)
    assert (done.stdout, done.returncode) == ("ready\n", -(signal.SIGABRT if message else signal.SIGSEGV))
    assert message is None or message in done.stderr
