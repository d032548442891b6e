"""What the tests of the log reader share."""

import io

from helpers import ROOT
from pymiopen import read_logs
from pymiopen.ops.catalog import canonical, parse

SAMPLES = ROOT / "tests/logs/samples"
PREFIX = "MIOpen(HIP): Command [LogCmdRNN] ./bin/MIOpenDriver "
LOGGED = "rnn -n 12,10,3 -W 16 -H 128 -l 2 -b 1 -m gru -p 0 -r 0 -q 0 -k 3 -c 0 -F 1 -t 1 -w 1"
DROPOUT = " -U 1 -P 0.250000 -L 77 -M 1"
SEQUENCE = "rnn_seqbfp16 -n 2 -W 16 -H 12 -l 2 -b 1 -m gru -p 0 -r 0 -k 30 -K 20,30 -a 0 -I 3 -F 4 -t 1 -w 1"
SHORT = "rnn -n 4 -H 16 -m lstm"


def read(*texts, **options):
    return read_logs([io.BytesIO(text if isinstance(text, bytes) else text.encode()) for text in texts], **options)


def listed(command):
    parsed = parse(command)
    return canonical(parsed.problem, parsed.settings)


def listing(log):
    return "".join(f"{entry.count}\t{entry.command}\n" for entry in log.commands)


def expect(*pairs):
    return "".join(f"{count}\t{listed(command)}\n" for count, command in pairs)


def assert_lists(texts, *pairs, invalid=()):
    log = read(*[texts] if isinstance(texts, str | bytes) else texts)
    assert listing(log) == expect(*pairs)
    assert [note.line for note in log.notes if note.invalid] == list(invalid)
    return log
