"""A record's status, and the fields that resuming and shrinking decide by."""

import json

import pytest

from helpers import record
from pymiopen import Record
from pymiopen.results.record import Status, upgraded

OPTIONAL = {"cause", "signal", "timeout_s", "verify"}


def test_a_status_is_also_its_text():
    status = record("rnn", 1, 1, status="mismatch").status
    assert status is Status.MISMATCH
    assert (status, str(status), f"{status:>9}", json.dumps(status)) == (
        "mismatch",
        "mismatch",
        " mismatch",
        '"mismatch"',
    )


def test_optional_fields_are_written_only_where_they_apply():
    assert not OPTIONAL & json.loads(record("rnn", 1, 1).to_json()).keys()
    full = record("rnn", 1, 0, status="crash", cause="exit code -6", signal=6, timeout_s=0.5, verify=False)
    assert Record.from_json(full.to_json()) == full


@pytest.mark.parametrize(
    ("status", "message", "fields"),
    [
        ("timeout", "no result within 2.5 s\nits last line", {"timeout_s": 2.5}),
        ("timeout", "no result within 1e-05 s", {"timeout_s": 1e-5}),
        ("crash", "the process died of signal 15 (Terminated)", {"signal": 15}),
        ("unverified", "", {"verify": False}),
        ("unverified", "the right dw overflows float16", {}),
        ("ok", "", {}),
    ],
)
def test_a_version_1_record_gains_the_fields_that_its_message_implies(status, message, fields):
    old = record("rnn", 1, 0, status=status, message=message)
    assert upgraded(old) == record("rnn", 1, 0, status=status, message=message, **fields)
