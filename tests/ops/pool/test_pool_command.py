"""Pooling commands: their two forms, their canonical text, and their errors."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pymiopen.ops.base import Pass
from pymiopen.ops.catalog import canonical, operation, parse
from pymiopen.ops.pool.problem import BOTH_PASSES, INDEX_BITS, MODES, PoolProblem
from pymiopen.ops.search import Search

POOL = operation("pool")
WINDOW = "-y 2 -x 2 -p 0 -q 0 -v 2 -u 2 -m max"


def problem(text):
    return parse(text).problem


@st.composite
def problems(draw):
    count = draw(st.integers(2, 3))

    def sizes(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * count))

    window = sizes(1, 4)
    try:
        return PoolProblem(
            dtype=draw(st.sampled_from(["float32", "float16"])),
            batch=draw(st.integers(1, 3)),
            channels=draw(st.integers(1, 3)),
            image=sizes(1, 20),
            window=window,
            padding=tuple(draw(st.integers(0, taps - 1)) for taps in window),
            stride=sizes(1, 3),
            extra_output=draw(st.sampled_from([(0,) * count, sizes(-1, 1)])),
            mode=draw(st.sampled_from(MODES)),
            channels_last=draw(st.booleans()),
            image_indices=draw(st.booleans()),
            index_bits=draw(st.sampled_from(INDEX_BITS)),
            passes=draw(st.sampled_from([Pass.FORWARD, Pass.BACKWARD_DATA, BOTH_PASSES])),
        )
    except ValueError:
        assume(False)


@given(problems())
def test_the_canonical_text_gives_the_problem_back(pooling):
    command = parse(canonical(pooling))
    assert command.problem == pooling
    assert not command.warnings


def test_the_defaults_are_the_drivers():
    assert canonical(problem("pool")) == "pool -M 0 --input 100x3x32x32 -y 3 -x 3 -p 0 -q 0 -v 1 -u 1 -m max -F 0 -t 1"


@pytest.mark.parametrize(
    "shape",
    [
        "-n 2 -c 3 -H 8 -W 6",
        "--batchsize 2 --in_h 8 --in_w 6",
        "-W 2x3x8x6,NCHW",
        "--input 2x3x8x6,144x48x6x1",
        "--input 2x3x8x6 -D 2x3x8x6 -O 2x3x4x3,NCHW -H 2x3x4x3,36x12x3x1 -I miopenIndexUint8 -z valid",
    ],
)
def test_all_spellings_give_one_command(shape):
    assert canonical(problem(f"pool {shape} {WINDOW}")) == f"pool -M 0 --input 2x3x8x6 {WINDOW} -F 0 -t 1"


def test_each_flag_sets_its_own_axis():
    flags = "-Z 2 -y 3 -x 4 -o 0 -p 1 -q 2 -s 5 -v 6 -u 7"
    pooling = problem(f"poolfp16 -d 3 -n 2 -c 3 -D 10 -H 11 -W 12 {flags}")
    assert pooling == problem(f"poolfp16 --input 2x3x10x11x12 {flags}")
    assert (pooling.window, pooling.padding, pooling.stride) == ((2, 3, 4), (0, 1, 2), (5, 6, 7))
    assert pooling.image_indices


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        ("2x3x8x6,144x1x18x3", "2x3x8x6,NHWC"),
        ("1x3x1x6,7x1x7x3", "1x3x1x6,NHWC"),  # no step is ever taken along an axis of length 1
        ("2x1x8x6,48x1x6x1", "2x1x8x6"),
        ("2x3x1x1,NHWC", "2x3x1x1"),
        ("2x3x4x8x6,576x1x144x18x3", "2x3x4x8x6,NDHWC"),
    ],
)
def test_strides_give_the_layout(tensor, expected):
    assert f"--input {expected} " in canonical(problem(f"pool --input {tensor}"))


@pytest.mark.parametrize(
    ("flags", "output"),
    [("", (4, 4)), ("-z same", (4, 5)), ("-z valid", (3, 4)), ("-O 1x1x2x5", (2, 5)), ("-y 12", (1, 4))],
)
def test_the_size_of_y(flags, output):
    assert problem(f"pool --input 1x1x7x9 -p 1 -v 2 -u 2 {flags}").output == output


def test_indices_are_as_wide_as_they_must_be():
    assert problem("pool --input 1x1x2x127 -M 1 -y 2").index_bits == 8
    assert problem("pool --input 1x1x3x85 -M 1").index_bits == 16  # MIOpen keeps 255 for itself
    narrow = parse("pool -M 1 -I miopenIndexUint8")
    assert narrow.problem.index_bits == 16
    assert "too narrow" in narrow.warnings[0]
    assert problem("pool -m avg -M 1 -I miopenIndexUint64") == problem("pool -m avg")


def test_backward_alone_still_runs_forward():
    pooling = problem("pool -F 2")
    assert pooling.passes is Pass.BACKWARD_DATA
    assert pooling.needed_passes == (Pass.FORWARD, Pass.BACKWARD_DATA)
    assert problem(POOL.for_driver(pooling)) == problem("pool -F 0")


def test_the_driver_is_told_what_it_cannot_work_out():
    assert POOL.for_driver(problem("pool -M 1")).endswith("-I miopenIndexUint16")
    assert POOL.for_driver(problem("pool --input 1x1x3x3 -y 5 -v 2")).endswith("--output 1x1x1x1")
    assert "workspace" in POOL.driver_caveats(problem(f"pool --input 2x3x8x8,NHWC {WINDOW}"))[0]
    assert not POOL.driver_caveats(problem(f"pool --input 2x3x8x8 {WINDOW}"))


def test_pytorchs_known_faults():
    gpu = {"torch": "2.11.0+cu130", "torch_device": "cuda"}
    padded = "pool --input 2x3x8x8,NHWC -p 1 -m avg"
    assert "wrong dx" in POOL.known_faults(problem(padded), gpu)[0]
    for change in {"torch_device": "cpu"}, {"torch": "2.14.0"}:
        assert not POOL.known_faults(problem(padded), gpu | change)
    for flags in "-p 0", "-p 2", "-m max", "-F 1", "--input 2x3x8x8":  # -p 2 runs on a padded copy
        assert not POOL.known_faults(problem(f"{padded} {flags}"), gpu)
    assert "zeros" in POOL.known_faults(problem("poolfp16 --input 1x1x256x256 -y 256 -x 256 -m avg"), gpu)[0]


def test_miopens_known_faults():
    huge = problem("pool --input 4096x1024x32x32")
    assert "32-bit" in POOL.known_faults(huge, {"miopen": "3.4.0"})[0]
    assert not POOL.known_faults(huge, {})
    assert not POOL.known_faults(problem("pool"), {"miopen": "3.4.0"})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input 2x3x8", "--input needs NxC"),
        ("--input 2x0x8x8", "each length of --input must be at least 1"),
        ("--input 2x3x8x8,CHWN", "must be NCHW or NHWC, not CHWN"),
        ("--input 2x3x8x8,384x128x16x1", "strides of --input, 384x128x16x1, are not those of packed"),
        ("--input 2x3x8x8,192x64x8x1x1", "strides of --input"),
        ("--input 2x3x8x8 -n 2", "not in both ways"),
        ("--input 2x3x8x8 -D 2x3x8x9", "--dinput must have the lengths 2x3x8x8"),
        ("--input 2x3x8x8 -O 2x3x6x6,NHWC", "--output must have the layout of x"),
        ("--input 2x3x8x8 -O 2x3x6x6x6", "--output must have 4 lengths"),
        ("--input 2x3x8x8 -O 2x3x9x6", "windows that miss"),
        ("--input 99999x99999x999x999", "x would have"),
        ("-p 3", "must be less than the window"),
        ("-y 2000000000", "far larger"),
        ("-u 0", "-u must be at least 1"),
        ("-m mean", "-m must be one of max, avg, avg_in"),
        ("-F 3", "-F must be between 0 and 2"),
        ("-j x.bin", "never opened"),
    ],
)
def test_a_bad_command_is_named(flags, message):
    with pytest.raises(ValueError, match=message):
        parse(f"pool {flags}")


def test_shrinking_keeps_only_what_the_fault_needs():
    start = problem("poolfp16 --input 8x6x9x20x20,NDHWC -p 1 -q 1 -u 2 -z same -I miopenIndexUint64")
    search = Search(start, lambda pooling: pooling.channels >= 3 and pooling.padding[-1] > 0)
    POOL.shrink(search)
    assert POOL.label(canonical(search.best)) == "poolfp16 --input 1x3x1x1 -y 1 -x 2 -q 1 -m max -F 1"
