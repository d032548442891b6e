"""Commands as text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import MODES
from pymiopen.ops.catalog import parse
from pymiopen.ops.rnn.command import canonical
from pymiopen.ops.rnn.flags import SUBCOMMANDS

TAIL = "-W 32 -H 32 -l 1 -b 0 -m tanh -p 0 -r 0"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("rnn", f"rnn -n 4 {TAIL} -k 1 -c 0 -t 1 -w 1"),
        ("rnn_seqbfp16", f"rnn_seqbfp16 -n 4 {TAIL} -k 10 -K 10,10,10,10 -a 0 -I 1 -c 0 -t 1 -w 1"),
        ("rnn -n 4,4,4 -k 3 -F 7", f"rnn -n 4 {TAIL} -k 3 -c 0 -t 1 -w 1"),
        ("rnnfp16 -n 4,3 -k 4 -q 1 -F 6 -a 2", f"rnnfp16 -n 4,3,3,3 {TAIL} -q 1 -k 4 -c 0 -F 6 -t 1 -w 1 -a 2"),
        ("rnn -n 4,3,9 -k 2 -c 1", f"rnn -n 4,3 {TAIL} -k 2 -c 1 -F 1 -t 1 -w 1"),
        ("rnn -F 4 -F 0 -n 9 --batch_size=2 -t 0 -w 3 -f 0 -V 0 -i 5", f"rnn -n 2 {TAIL} -k 1 -c 0 -t 1 -w 1"),
        ("rnn -P 0.5 -L 3", f"rnn -n 4 {TAIL} -k 1 -c 0 -t 1 -w 1"),
        ("rnn -U 1 -P 1e-9 -L 3", f"rnn -n 4 {TAIL} -k 1 -c 0 -t 1 -w 1"),
        ("rnn -U 1 -P .5 -M 4294967295", f"rnn -n 4 {TAIL} -k 1 -c 0 -t 1 -w 1 -U 1 -P 0.500000 -L 0 -M 4294967295"),
        ("rnn_seq -n 3 -K 0,2 -k 4 -I 3", f"rnn_seq -n 3 {TAIL} -k 4 -K 0,2,2 -a 0 -I 3 -c 0 -t 1 -w 1"),
    ],
)
def test_canonical_form(typed, expected):
    assert canonical(parse(typed).problem) == expected


@st.composite
def commands(draw):
    operation, steps, hidden = (
        draw(st.sampled_from(list(SUBCOMMANDS))),
        draw(st.integers(1, 6)),
        draw(st.integers(1, 9)),
    )
    flags = {"k": steps, "H": hidden, "W": hidden, "m": draw(st.sampled_from(MODES)), "P": draw(st.floats(0, 1))}
    flags |= {
        letter: draw(st.integers(0, top)) for letter, top in zip("brpUaFLM", [1, 1, 1, 1, 2, 7, 9, 9], strict=True)
    }
    if operation.startswith("rnn_seq"):
        lengths = draw(st.lists(st.integers(0, steps), min_size=1, max_size=5))
        flags |= {"n": 5, "K": ",".join(map(str, lengths)), "I": draw(st.integers(2, 3))}
    else:
        sizes = sorted(draw(st.lists(st.integers(1, 5), min_size=1)), reverse=True)
        flags |= {"n": ",".join(map(str, sizes)), "q": draw(st.integers(0, 1))}
    return " ".join([operation, *(f"-{letter} {value}" for letter, value in flags.items())])


@given(commands())
def test_the_canonical_form_gives_the_problem_back(command):
    problem = parse(command).problem
    assert parse(canonical(problem)).problem == problem


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("gemm -n 4", "operation"),
        ("rnn -H", "-H needs a value"),
        ("rnn -H -W 3", "-H needs a value"),
        ("rnn -K 3", "no flag '-K'"),
        ("rnn -H 1_0", "whole number"),
        ("rnn -n 4,,3 -k 3", "whole number"),
        ("rnn -n 4,3 -k 2000000", "would list"),
        ("rnn_seq -n 2000000", "would list"),
    ],
)
def test_bad_text(typed, words):
    with pytest.raises(ValueError, match=words):
        parse(typed)
