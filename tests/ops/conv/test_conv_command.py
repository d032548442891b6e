"""Convolution's flags, as MIOpenDriver means them."""

import re

import pytest

from helpers import cli
from pymiopen.driver.shrink import smallest
from pymiopen.ops.base import Pass
from pymiopen.ops.catalog import canonical, parse


def problem(flags):
    return parse(f"conv {flags}").problem


def test_the_defaults_are_the_drivers():
    expected = "conv -n 100 -c 3 -H 32 -W 32 -k 32 -y 3 -x 3 -p 0 -q 0 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 0 -t 1"
    assert canonical(problem("")) == expected


def test_depth_counts_only_in_3d():
    assert problem("--conv_stride_d 0 --dilation_d 0 -$ 5 -! 1") == problem("")
    short = problem("-_ 3 -! 6 -@ 2 -$ 1 -# 2 -^ 3")
    assert short == problem("--spatial_dim 3 --in_d 6 --fil_d 2 --pad_d 1 --conv_stride_d 2 --dilation_d 3")
    assert short.output == (3, 30, 30)


@pytest.mark.parametrize(
    ("flags", "padding"),
    [
        ("-z valid -p 2 -q 2", (0, 0)),
        ("-z same -y 5 -x 4", (2, 1)),
        ("-z same -H 9 -W 8 -u 2 -v 2", (1, 0)),
    ],
)
def test_padding_modes(flags, padding):
    assert problem(flags).padding == padding


def test_one_layout_flag_sets_all_and_says_so():
    command = parse("conv --out_layout NHWC")
    assert command.problem == problem("-I NHWC -f NHWC -O NHWC")
    assert command.warnings == ("NHWC is taken for x and w too, since MIOpen needs one layout for all",)


def test_a_filter_of_one_pixel_fits_either_layout():
    command = parse("conv -y 1 -x 1 -I NHWC -f NCHW -O NHWC")
    assert (command.problem.channels_last, command.warnings) == (True, ())


@pytest.mark.parametrize(("text", "solver"), [("-1", None), ("0", 0), ("84", 84), ("GemmFwdRest", "GemmFwdRest")])
def test_solvers(text, solver):
    assert problem(f"-S {text}").solver == solver
    assert parse(canonical(problem(f"-S {text}"))).problem.solver == solver


def test_a_backward_pass_needs_no_forward_pass():
    assert problem("-F 4").needed_passes == (Pass.BACKWARD_WEIGHTS,)
    assert problem("-F 4 -b 1").needed_inputs == ["x", "dy"]


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("-C cache", "-C is ignored"),
        ("--gpubuffer_check 1", "--gpubuffer_check is ignored"),
        ("-Y 1", "the output padding is ignored"),
        ("-z same -m trans", "-z same is ignored"),
    ],
)
def test_flags_that_change_nothing_get_a_warning(flags, warning):
    (given,) = parse(f"conv {flags}").warnings
    assert given.startswith(warning)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("conv -n 0", "-n must be at least 1"),
        ("conv -_ 3 -# 0", "--conv_stride_d must be at least 1"),
        ("conv -c 4 -k 6 -g 4", "-g 4 must divide both -c 4 and -k 6"),
        ("conv -H 4 -l 2", "the filter spans 5x3, more than the 4x32 input"),
        ("conv -m trans -H 1 -p 2", "leaves nothing of the output"),
        ("conv -m trans -Y 1", "must be less than the stride"),
        ("conv -m trans -H 2000000000 -u 9", "no side may exceed"),
        ("conv -n 2000000000 -c 2000000000", "x would have"),
        ("conv -m fft", "-m must be one of conv, trans"),
        ("conv -I NHWC -f NCHW", "w is NCHW and another is NHWC"),
        ("conv -I NDHWC", "-I must be one of NCHW, NHWC"),
        ("conv -S 1.5", "-S needs a whole number"),
        ("conv -S 0 -s 1", "with -S there is no Find"),
        ("conv -d x.bin", "cannot honour -d or --in_data: a command's files are never opened"),
        ("conv -Z 1", "cannot honour -Z or --tensor_vect"),
        ("conv --in_cast_type fp8", "cannot honour -U or --in_cast_type"),
        ("convint8 -F 2", "int8 has only a forward pass"),
    ],
)
def test_bad_commands_are_refused_by_name(command, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parse(command)


def test_a_bad_size_is_one_line_and_status_2():
    done = cli("conv -H 2 -$ 0")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "error: the filter spans 3x3, more than the 2x32 input and its padding\n"


def test_shrink_keeps_only_what_the_fault_needs():
    def fails(p):
        return Pass.BACKWARD_DATA in p.passes and p.groups > 1 and p.stride[-1] > 1 and p.out_channels >= 6

    large = problem("-_ 3 -n 64 -c 32 -k 64 -g 8 -u 2 -v 3 -p 1 -q 2 -l 2 -b 1 -I NDHWC -S 85")
    assert smallest(large, fails) == problem("-n 1 -c 2 -k 6 -g 2 -H 1 -W 1 -y 1 -x 1 -v 2 -F 2 -S 85")
