"""Which earlier records a replay takes, and which it makes again."""

import dataclasses
import io
import warnings

import pytest

import pymiopen

OUT_OF_MEMORY = {"status": "error", "message": "out of memory: this needs about 9 GiB", "out_of_memory": True}
TIMEOUT = {"status": "timeout", "timeout_s": 600}
CRASH = {"status": "crash", "signal": 11}
OLDER = {"environment": {"pymiopen": "0.0.1"}}


def log(size):
    return io.BytesIO("".join(f"rnn -n {batch}\n" for batch in range(1, size + 1)).encode())


@pytest.fixture(scope="module")
def made():
    return pymiopen.replay(log(12), "reference", iterations=2).records


def statuses_after(made, path, changes, **options):
    """Resume from a file with one record for each of the changes to a good record."""
    by_batch = sorted(made, key=lambda record: int(record.command.split()[2]))
    earlier = []
    for record, change in zip(by_batch, changes, strict=False):
        passes = record.passes if change.get("status", "ok") in ("ok", "unverified", "mismatch") else {}
        earlier.append(dataclasses.replace(record, passes=passes, **change))
    path.write_text("".join(record.to_json() + "\n" for record in earlier))
    report = pymiopen.replay(log(len(changes)), "reference", output=path, **{"iterations": 2} | options)
    after = {record.command: record for record in report.records}
    return ["kept" if after[record.command] == record else after[record.command].status for record in earlier]


def test_with_the_same_flags_a_failure_stays_unless_its_cause_may_have_gone(made, tmp_path):
    cases = [
        (TIMEOUT, "kept"),
        (CRASH, "kept"),
        ({"status": "unsupported"}, "kept"),
        ({"status": "mismatch"}, "kept"),
        (OUT_OF_MEMORY, "ok"),
        (OUT_OF_MEMORY | {"out_of_memory": None}, "ok"),  # as earlier releases wrote it
        ({"status": "unsupported"} | OLDER, "ok"),
        ({"status": "mismatch"} | OLDER, "ok"),
        (CRASH | {"device": "another GPU"}, "ok"),
        (TIMEOUT | {"iterations": 1000}, "ok"),
        ({"status": "unverified", "cause": "verification stopped"}, "ok"),
    ]
    changes, expected = zip(*cases, strict=True)
    assert statuses_after(made, tmp_path / "out.jsonl", changes) == list(expected)


def test_turning_verification_off_retries_failures_but_hides_no_wrong_result(made, tmp_path):
    changes = [OUT_OF_MEMORY, TIMEOUT, CRASH, TIMEOUT | {"verify": False}, {"status": "mismatch"}, {}]
    statuses = statuses_after(made, tmp_path / "out.jsonl", changes, verify=False)
    assert statuses == ["unverified", "unverified", "unverified", "kept", "kept", "kept"]


@pytest.mark.parametrize(("iterations", "expected"), [(None, "kept"), (3, "ok")])
def test_asking_for_more_calls_times_a_command_again(made, tmp_path, iterations, expected):
    assert statuses_after(made, tmp_path / "out.jsonl", [{}], iterations=iterations) == [expected]


def test_records_of_another_device_are_taken_with_a_warning(made, tmp_path):
    with pytest.warns(RuntimeWarning, match=r"another device \(MI300X; number 3\)"):
        statuses = statuses_after(made, tmp_path / "out.jsonl", [{"device": "MI300X"}, {"device_index": 3}, {}])
    assert statuses == ["kept"] * 3


def test_where_the_back_end_cannot_start_every_record_is_reported(made, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        statuses = statuses_after(made, tmp_path / "out.jsonl", [OUT_OF_MEMORY, CRASH | OLDER], device=1)
    assert statuses == ["kept", "kept"]
