"""Two result files side by side."""

import csv
import json
from pathlib import Path

import pytest

from helpers import cli, record
from pymiopen import Report, compare, read_results

OLD = {"environment": {"miopen": "3.4.0", "numpy": "2.0", "MIOPEN_FIND_MODE": "1"}, "backend": "miopen"}
NEW = {"environment": {"miopen": "3.5.1", "numpy": "2.0"}, "backend": "miopen"}
A = [record(f"rnn -n {n}", 10 * n, 1.0, **OLD) for n in range(1, 6)]
B = [
    record("rnn -n 1", 1, 0.25, **NEW),
    record("rnn -n 2", 1, 1.0, **NEW, status="unverified"),
    record("rnn -n 3", 1, 2.0, **NEW),
    record("rnn -n 4", 1, 0.001, **NEW, status="mismatch", message="y is off\x1b[2J\nmore"),
    record("rnn -n 6", 1, 9.0, **NEW),
]


def write(name, records):
    Path(name).write_text("".join(f"{record.to_json()}\n" for record in records))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.jsonl", A)
    write("b.jsonl", B)


def test_the_report():
    done = cli("compare a.jsonl b.jsonl")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        "A: a.jsonl, miopen on a CPU",
        "B: b.jsonl, miopen on a CPU",
        "",
        "  B/A   A ms    B ms  calls  status            command",
        "    -  1.000  0.0010     40  ok -> mismatch    rnn -n 4",
        "2.000  1.000   2.000     30  ok                rnn -n 3",
        "1.000  1.000   1.000     20  ok -> unverified  rnn -n 2",
        "0.250  1.000  0.2500     10  ok                rnn -n 1",
        "",
        "geometric mean of B/A: 0.794 (B is 1.26x faster), over 3 of 4 commands",
        "calls x time, with A's calls: A 60.00 ms, B 82.50 ms",
        "",
        "changed statuses:",
        "  ok -> mismatch: rnn -n 4",
        "    B: y is off\\x1b[2J",
        "  ok -> unverified: rnn -n 2",
        "",
        "only in A:",
        "  rnn -n 5",
        "",
        "only in B:",
        "  rnn -n 6",
        "",
        "what differs in the environments:",
        "  miopen            A: 3.4.0  B: 3.5.1",
        "  MIOPEN_FIND_MODE  A: 1      B: -",
    ]


@pytest.mark.parametrize(
    ("kept", "threshold", "status"),
    [(3, "1.9", 1), (3, "90%", 1), (3, "2", 0), (3, "100%", 0), (2, "1", 0), (4, "1000", 1)],
)
def test_a_slowdown_or_a_new_failure_exits_1(kept, threshold, status):
    write("b.jsonl", B[:kept])
    done = cli(f"compare a.jsonl b.jsonl --threshold {threshold}")
    assert (done.returncode, "regressed" in done.stderr) == (status, bool(status))
    assert f"B lacks {5 - kept} of A's commands" in done.stderr


def test_a_side_may_be_a_pipe():
    done = cli("compare /dev/stdin b.jsonl", input=Path("a.jsonl").read_text())
    assert "geometric mean of B/A: 0.794" in done.stdout


def test_a_failure_that_was_there_or_is_gone_is_no_regression():
    assert not compare(B, B, 1).regressions
    assert [pair.a.command for pair in compare(B, A, 1).regressions] == ["rnn -n 1"]
    assert "no ratios" in compare(B[3:4], A).text()


def test_two_back_ends_replay_one_log():
    for name in "cpu", "reference":
        done = cli(f"replay - -i 1 --backend {name} --output {name}.jsonl", input="rnn -m gru\nrnn -m lstm -c 1")
        assert done.returncode == 0
    found = json.loads(cli("compare cpu.jsonl reference.jsonl --json").stdout)
    ratios = [b.call_ms / a.call_ms for a, b in zip(*map(read_results, ("cpu.jsonl", "reference.jsonl")), strict=True)]
    assert [row["ratio"] for row in found["commands"]] == sorted(ratios, reverse=True)
    assert found["geometric_mean"] == pytest.approx((ratios[0] * ratios[1]) ** 0.5)
    assert found["differences"]["backend"] == ["cpu", "reference"]


def test_with_several_back_ends_each_meets_itself_unless_one_is_picked():
    both = [record("rnn", 1, 1.0), record("rnn", 1, 3.0, backend="cudnn")]
    assert [pair.ratio for pair in compare(both, both[::-1]).pairs] == [1, 1]
    assert compare(both, both, backend_a="cpu", backend_b="cudnn").geometric_mean == pytest.approx(3)
    with pytest.raises(ValueError, match=r"A has cpu, cudnn and B has miopen.*--backend-a"):
        compare(both, [record("rnn", 1, 1.0, backend="miopen")])


def test_the_later_record_counts_and_dropout_seeds_need_not_agree():
    def seeded(seed, milliseconds):
        return record(f"rnn -U 1 -P 0.500000 -L {seed} -M 0", 1, milliseconds)

    found = compare([seeded(1, 1.0), seeded(2, 99.0), seeded(2, 2.0)], [seeded(2, 4.0), seeded(3, 5.0)])
    assert ([pair.ratio for pair in found.pairs], found.only_a, found.only_b) == ([5, 2], [], [])


def test_records_of_an_operation_that_this_release_lacks_are_compared_and_reported():
    later = record("warp -n 4 -t 1", 3, 2.0)
    torn = record("warp -n 5 -t 1", 1, 1.0).to_json()[:40]
    Path("later.jsonl").write_text(f"{torn}{later.to_json()}\n{torn}")
    found = compare([record("warp -n 4 -t 1", 3, 1.0), record("warp -n 6 -t 1", 1, 1.0)], "later.jsonl")
    assert [pair.ratio for pair in found.pairs] == [2]
    assert [only.command for only in found.only_a] == ["warp -n 6 -t 1"]
    for result in found, Report([later]):
        result.plot("out.svg")
        assert "warp -n 4 -t 1" in result.text()
        assert "warp -n 4 -t 1" in Path("out.svg").read_text()


def test_csv_and_plot():
    for _ in range(2):
        assert cli("compare a.jsonl b.jsonl --threshold 1.5 --csv out.csv --plot out.svg").returncode == 1
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [(row["ratio"], row["regressed"]) for row in rows] == [
        ("", "True"), ("2.0", "True"), ("1.0", "False"), ("0.25", "False"),
    ]  # fmt: skip
    for words in "rnn -n 3", "0.25", "mismatch", "geometric mean 0.79", "threshold 1.50", "b.jsonl":
        assert words in Path("out.svg").read_text()


def test_a_plot_of_many_commands_shows_both_ends():
    sides = ([record(f"rnn -k {k}", 1, float(k**power)) for k in range(1, 101)] for power in (0, 1))
    compare(*sides).plot("out.svg")
    assert all(words in Path("out.svg").read_text() for words in ("100.00", " 1.00", "80 commands in between"))


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("", "", "c.jsonl has no records"),
        ("rnn -n 4\n", "", "c.jsonl is not a result file"),
        (B[4].to_json(), "", "no command in common"),
        (B[0].to_json().replace("0.25", "NaN"), "", "not finite"),
        (B[0].to_json().replace("0.25", '"fast"'), "", "line 1"),
        (None, "", "c.jsonl: No such file"),
        (B[0].to_json(), "--threshold 0.1", "at least 1"),
        (B[0].to_json(), "--threshold nan", "at least 1"),
        (B[0].to_json(), "--threshold much", "percentage"),
        (B[0].to_json(), "--backend-b cudnn", "only of miopen"),
        (B[0].to_json(), "--csv a.jsonl", "left alone"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_one_line(text, flags, cause):
    if text is not None:
        Path("c.jsonl").write_text(text)
    done = cli(f"compare a.jsonl c.jsonl {flags}")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
