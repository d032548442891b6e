"""Reports and comparisons of many commands, of a budgeted replay, of first calls and of a log's own errors."""

import csv
import errno
import io
import itertools
import json
import pickle
import random
import resource
import warnings
from pathlib import Path

import pytest

import pymiopen
from helpers import record
from pymiopen import Report, compare
from pymiopen.results.log_errors import error_lines
from pymiopen.results.record import NotRun, Timing
from pymiopen.results.text import read_threshold

PASSES = {1: "forward", 2: "backward_data", 4: "backward_weights"}
TWO_SCREENS = 80  # lines


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lstm(steps, forw=1, hidden=16):
    return f"rnn -n 4 -W 8 -H {hidden} -l 1 -b 0 -m lstm -p 0 -r 0 -k {steps} -c 0 -F {forw} -t 1 -w 1"


def timed(command, milliseconds=1.0, first_ms=None, forw=1, count=1, **fields):
    made = record(command, count, 0, **fields)
    made.passes[PASSES[forw]] = Timing(milliseconds, 0, first_ms or milliseconds, 0, 8, 1)
    return made


def ragged(hidden=16, scale=1):
    """100 lengths. Each pass takes as many ms as its flag says, so all take 700."""
    return [timed(lstm(steps, forw, hidden), scale * forw, forw=forw) for steps in range(1, 101) for forw in PASSES]


def wrong(command, tensor="y", **fields):
    return timed(command, status="mismatch", wrong=[tensor], message=f"{tensor} is off in {command}", **fields)


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def csv_rows(result):
    result.write_csv(file := io.StringIO(newline=""))
    return list(csv.DictReader(io.StringIO(file.getvalue())))


def picture(result):
    result.plot("out.svg")
    return Path("out.svg").read_text().replace("&gt;", ">")


def test_many_commands_are_shown_by_family_and_the_files_keep_each():
    report = Report([*ragged(), *ragged(32, scale=3)])
    assert rows(report.text()) == [
        "back end: cpu on a CPU",
        "",
        "share total ms fwd data weights GFLOP/s first ms calls commands status family",
        "75.0% 2100.0 14% 29% 57% 8.000 2100.0 300 300 ok rnn lstm 8->32 (batch 4, steps 1..100)",
        "25.0% 700.0 14% 29% 57% 8.000 700.0 300 300 ok rnn lstm 8->16 (batch 4, steps 1..100)",
        "",
        "commands: 600 (600 ok); calls: 600; total: 2800.0 ms",
    ]
    assert len(report.to_json().splitlines()) == len(csv_rows(report)) == 600
    assert csv_rows(report)[0]["family"] == "rnn lstm 8->32"
    drawn = picture(report)
    assert [words for words in ("rnn lstm 8->32 (batch 4, steps 1..100)", "75.0%") if words not in drawn] == []


def test_a_cnn_shows_its_few_image_sizes_its_operations_and_its_heaviest_command():
    norms = [timed(f"bnorm -n 8 -c 64 -H {side} -W {side} -m 1 --forw 1 -b 0", count=350) for side in (112, 56)]
    text = Report([*ragged(), *norms]).text()
    assert "bnorm 64 channels (batch 8, image 56x56/112x112)" in text
    assert "by operation: rnn 50.0%, bnorm 50.0%" in text or "by operation: bnorm 50.0%, rnn 50.0%" in text
    assert f"25.0%  {norms[0].command}" in text


@pytest.mark.parametrize("command", [lambda size: lstm(5, hidden=size), "warp -n {}".format], ids=["known", "unknown"])
def test_hundreds_of_layers_fit_two_screens(command):
    a = [timed(command(size), float(size)) for size in range(1, 501)]
    text = Report(a).text()
    assert f"{sum(range(1, 466)):.1f}" in next(line for line in text.splitlines() if "465 other families" in line)
    b = [timed(command(size), float(size**2), 1e9) for size in range(101, 701)]
    compared = compare(a, b, 1.1).text()
    assert "372 families in between" in compared
    assert rows(compared)[4].startswith("500.000 500.000")
    assert max(len(text.splitlines()), len(compared.splitlines())) < TWO_SCREENS


def failing_records():
    records = [wrong(lstm(steps)) for steps in range(101, 2101)]
    records += [wrong(lstm(9, 2), "dx"), wrong(lstm(9, hidden=4)), wrong(lstm(3000), errors={"y": float("inf")})]
    records += [record(lstm(steps, 4), 1, 0, status="error", message=f"no {steps} bytes") for steps in (70, 60, 80)]
    records += [record(lstm(90, 4), 1, 0, status="error", message="no kernel\x1b[2J")]
    records += [record(f"warp -n {size}", 1, 0, status="crash", message="died") for size in range(1, 200)]
    random.Random(0).shuffle(records)
    return records


def test_every_family_and_kind_of_failure_has_a_count_and_its_smallest_command():
    failures = failing_records()
    good = [timed(failure.command) for failure in failures]
    texts = [Report([*failures, *ragged(32)]).text()]
    texts += [compare(*sides).text() for sides in [(good, failures), (failures, good), (failures, failures)]]
    texts.append(compare(ragged(32), [*ragged(32), *failures]).text())
    for text in texts:
        lines = rows(text)
        shown = {
            line.removeprefix("pymiopen ").removesuffix(" --backend cpu"): int(before.split()[0])
            for before, line in itertools.pairwise(lines)
            if line.startswith("pymiopen ")
        }
        assert shown == {
            lstm(101): 2000, lstm(9, 2): 1, lstm(9, hidden=4): 1, lstm(3000): 1,
            lstm(60, 4): 3, lstm(90, 4): 1, "warp -n 1": 199,
        }  # fmt: skip
        assert "error: no kernel\\x1b[2J" in lines
        assert len(lines) < TWO_SCREENS


def test_no_failing_family_is_cut_off_with_the_table():
    text = Report([wrong(lstm(5, hidden=size)) for size in range(1, 101)]).text()
    assert [size for size in range(1, 101) if f"pymiopen {lstm(5, hidden=size)}" not in text] == []


def test_messages_that_never_repeat_do_not_flood_the_report():
    names = ["".join(random.Random(seed).choices("abcdefgh", k=12)) for seed in range(500)]
    records = [timed(lstm(k), status="error", message=f"no /tmp/{name}") for k, name in enumerate(names, 1)]
    records += [timed(lstm(k, 2), status="unverified", message=f"y is off by {k}e-3") for k in range(1, 500)]
    text = Report(records).text()
    assert "492 commands of" in text
    assert "499 unverified, such as: y is off by" in text
    assert len(text.splitlines()) < TWO_SCREENS


def test_a_failure_is_reproduced_on_its_own_device():
    report = Report([wrong(lstm(5), device_index=1, iterations=3), wrong(lstm(6), device_index=0)], device=2)
    assert [report.reproduce(failure).partition("-w 1 ")[2] for failure in report.failures] == [
        "-i 3 --backend cpu --device 1",
        "--backend cpu",
    ]


def test_a_budgeted_report_tells_measured_from_estimated_and_not_run():
    not_run = [NotRun(lstm(steps), 2, "", 3.0) for steps in range(2, 7)]
    report = Report([timed(lstm(1), 10.0)], not_run=not_run)
    assert "commands: 6 (1 ok, 5 not run); calls: 11; total: about 40.00 ms" in report.text()

    not_run += [NotRun(lstm(7, hidden=32), 4, "", None, 2.5), NotRun(lstm(2, 4, 64), 1, "")]
    report = Report([timed(lstm(1), 10.0), timed(lstm(2, 1, 64), 10.0)], not_run=not_run)
    lines = rows(report.text())
    assert lines[2:6] == [
        "share total ms measured ms estimated ms first ms calls commands run status family",
        "~80.0% ~40.00 10.00 30.00 10.00 11 1 of 6 1 ok rnn lstm 8->16 (batch 4, steps 1..6)",
        "~20.0% >10.00 10.00 - 10.00 2 1 of 2 1 ok rnn lstm 8->64 (batch 4, steps 2)",
        "- - - - - 4 0 of 1 not run rnn lstm 8->32 (batch 4, steps 7)",
    ]
    assert lines[-7:] == [
        "commands: 9 (2 ok, 7 not run); calls: 17; total: more than 50.00 ms",
        "measured: 2 commands, 20.00 ms",
        "estimated (~), neither run nor verified: 5 commands, 30.00 ms",
        "not run and not estimated, so missing from the total (>): 2 commands, 5 calls",
        lstm(7, hidden=32),
        lstm(2, 4, 64),
        f"stopped by the budget after 2.5 s: {lstm(7, hidden=32)}",
    ]
    assert [row["status"] for row in csv_rows(report)] == ["ok"] * 2 + ["estimated"] * 5 + ["not run"] * 2
    assert sum(float(row["share"] or 0) for row in csv_rows(report)) == pytest.approx(1)
    drawn = picture(pickle.loads(pickle.dumps(report)))
    words = ("2 measured, 5 estimated, 2 neither", "estimated, not run", "~80.0%, 1 of 6 run", "more than 50.00 ms")
    assert [each for each in words if each not in drawn] == []


def test_a_budget_that_ran_nothing_says_so():
    report = Report([], not_run=[NotRun(lstm(5), 1, "")])
    report.log.complete = False
    assert "commands: 1 (1 not run)" in report.text()
    assert "while the log was being read" in report.text()
    assert "only the start of the log" in picture(report)


def log_with_errors(*commands_and_errors):
    lines = [
        f"MIOpen(HIP): Command [LogCmdRNN] ./bin/MIOpenDriver {command}\nMIOpen Error: {error}\n"
        for command, error in commands_and_errors
    ]
    Path("train.log").write_text("".join(lines))
    return pymiopen.read_logs("train.log")


def test_the_logs_own_errors_follow_the_count_of_good_commands():
    seeded = f"{lstm(5)} -U 1 -P 0.500000 -L {{}} -M 0".replace("-l 1", "-l 2")
    log = log_with_errors((seeded.format(1), "no build\x07"), (seeded.format(2), "no launch"), (lstm(6), "no memory"))
    report = Report([timed(seeded.format(1))], log=log, not_run=[NotRun(lstm(6), 1, "")])
    text = report.text()
    assert text.endswith("\n".join(report.error_lines()))
    for lines in report.error_lines(), error_lines(log):
        assert lines[0].startswith("the log itself shows 3 errors")
        assert [line.split()[0] for line in lines if "MIOpen Error" in line] == [f"train.log:{n}:" for n in (2, 4, 6)]
        assert all(line.isprintable() for line in lines)
    assert text.count("(in the replay: ok)") == text.count("-U 1 -P 0.500000") - 1 > 0
    assert f"after {lstm(6)} (in the replay: not run within the budget)" in text
    assert "the log itself shows 3 errors" in picture(report)


def test_many_errors_in_the_log_do_not_hide_a_rare_one():
    common = [(lstm(steps, hidden=size), f"no {steps} bytes") for size in range(1, 21) for steps in range(1, 5)]
    log = log_with_errors(*common, (lstm(9), "no build"))
    lines = Report([wrong(lstm(2, hidden=1)), timed(lstm(3, hidden=1))], log=log).error_lines()
    assert lines[3:5] == [
        "    and 3 more like it, after 3 commands of that family (in the replay: 1 mismatch, 1 ok, 1 not run)",
        "  train.log:162: MIOpen Error: no build",
    ]
    assert lines[-1].startswith("  and 36 more")
    assert sum("MIOpen Error" in line for line in error_lines(log)) == 81


def test_a_slow_first_call_is_shown_with_find():
    report = Report([timed(lstm(1), 2.0, 900.0, find_ms=100.0), timed(lstm(2), 2.0, 9.0)])
    assert "not in the total: 1009.0 ms, 100.0 ms of it in Find" in report.text()
    assert f"1000.0 ms (Find 100.0 ms), then 2.000 ms: {lstm(1)}" in report.text()
    assert [(row["first_ms"], row["find_ms"]) for row in csv_rows(report)] == [("1000.0", "100.0"), ("9.0", "")]


@pytest.mark.parametrize(
    ("a", "b", "flagged"),
    [
        ({"first_ms": 50}, {"first_ms": 2000}, True),
        ({"first_ms": 50, "find_ms": 10}, {"first_ms": 50, "find_ms": 2000}, True),
        ({"first_ms": 1.1}, {"first_ms": 30}, False),  # too short to tell from a busy host
        ({"first_ms": 2000}, {"first_ms": 4000}, False),  # compilation varies that much
        ({"milliseconds": 900}, {"milliseconds": 900, "first_ms": 1300}, False),  # so does one long call
        ({"milliseconds": 100}, {"milliseconds": 4000}, False),  # all calls are slower, which the ratio shows
    ],
)
def test_compare_flags_a_slower_first_call_but_not_noise(a, b, flagged):
    sides = [timed(lstm(5), **a)], [timed(lstm(5), **b)]
    found = compare(*sides, threshold=100)
    assert ("slower first calls" in found.text()) == flagged
    assert json.loads(found.to_json())["commands"][0]["slower_first_call"] == flagged
    assert not found.regressions
    assert bool(compare(*sides, first_call_threshold=10).regressions) == flagged
    assert not compare(*sides, first_call_threshold=50).regressions


def test_compilation_that_moves_within_a_family_is_no_slowdown():
    a = [timed(lstm(5), 1, 2000), timed(lstm(6), 1, 1), timed(lstm(6, hidden=4), 1, 1)]
    b = [timed(lstm(5), 1, 1), timed(lstm(6), 1, 2100), timed(lstm(6, hidden=4), 1, 2100)]
    assert [pair.a.command for pair in compare(a, b).slower_first_calls] == [lstm(6, hidden=4)]


def test_a_comparison_of_many_commands_is_by_family():
    found = compare([*ragged(), *ragged(32)], [*ragged(scale=2), *ragged(32)], threshold=1.5)
    lines = rows(found.text())
    assert lines[4:6] == [
        "2.000 2.000 700.0 1400.0 700.0 1400.0 300 ok rnn lstm 8->16 (batch 4, steps 1..100)",
        "1.000 1.000 700.0 700.0 700.0 700.0 300 ok rnn lstm 8->32 (batch 4, steps 1..100)",
    ]
    assert lines[-1] == f"2.000: {lstm(1)}, and 299 more of rnn lstm 8->16"
    assert len(csv_rows(found)) == len(json.loads(found.to_json())["commands"]) == 600
    assert "rnn lstm 8->16 (batch 4, steps 1..100)" in picture(found)


def test_seeds_need_not_agree_under_a_switch_but_the_switch_must():
    def side(seed, value):
        return [timed(f"{lstm(5)} -U 1 -P 0.500000 -L {seed} -M 0 --set MIOPEN_FIND_MODE={value}")]

    assert len(compare(side(1, 1), side(2, 1)).pairs) == 1
    with pytest.raises(ValueError, match="no command in common"):
        compare(side(1, 1), side(2, 5))


def test_a_threshold_that_looks_like_a_percentage_gets_a_warning():
    with pytest.warns(RuntimeWarning, match="10 means 10 times.*write 10%"):
        assert read_threshold("10") == 10
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [read_threshold(text) for text in ("1.1", "2", "10%", "900%")] == pytest.approx([1.1, 2, 1.1, 10])


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.pdf"])
def test_a_plot_that_cannot_be_written_whole_leaves_the_old_one(name):
    Path(name).write_bytes(old := b"an earlier pymiopen plot")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    Report([]).plot("warm.svg")  # matplotlib may write its font cache at first
    Path("warm.svg").unlink()
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=name) as raised:
            Report([timed(lstm(5))]).plot(name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {name: old}
