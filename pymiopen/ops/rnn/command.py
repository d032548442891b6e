"""Driver commands as text: their parser, and the canonical and logged forms."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pymiopen.ops.rnn.flags import FLAG_LETTERS, FLAGS, OPERATIONS, SUFFIXES
from pymiopen.ops.rnn.problem import (
    INT_MAX,
    LARGEST_SIZE,
    MOST_LAYERS,
    Batch,
    Layout,
    Network,
    Pass,
    Problem,
    checked_int,
)

_LONGEST_LIST = 2**20  # the canonical form writes lists out, so a few typed digits must not become gigabytes


_DEFAULTS = {name: {flag.letter: flag.default for flag in flags if flag.default} for name, flags in FLAGS.items()}
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")


@dataclass(frozen=True)
class Command:
    """A parsed command: the problem, and the flags that only say how to run it."""

    problem: Problem
    verify: bool = True
    iterations: int | None = None
    dump: bool = False
    warnings: tuple[str, ...] = ()


def _integer(letter: str, text: str, low: int, high: int = INT_MAX) -> int:
    if not _INTEGER.fullmatch(text):
        raise ValueError(f"-{letter} needs a whole number, not {text[:40]!r}")
    return checked_int(f"-{letter}", int(text), low, high)


def _integers(letter: str, text: str, low: int, high: int = INT_MAX) -> list[int]:
    _check_list_size(letter, text.count(",") + 1)
    return [_integer(letter, item.strip(), low, high) for item in text.split(",")]


def _check_list_size(letter: str, size: int) -> None:
    if size > _LONGEST_LIST:
        raise ValueError(f"-{letter} would list {size} values; the most is {_LONGEST_LIST}")


def _per_step_batch(values: Mapping[str, str], steps: int, warnings: list[str]) -> Batch:
    sizes = _integers("n", values["n"], 1, LARGEST_SIZE)
    if len(sizes) > steps:
        warnings.append(f"-n lists {len(sizes)} batch sizes but -k is {steps}, so the list is cut to {steps}")
    layout = Layout.PADDED if _integer("q", values["q"], 0, 1) else Layout.PACKED
    batch = Batch.from_batch_sizes(sizes[:steps], steps, layout)
    _check_list_size("n", 1 if batch.is_full else steps)
    return batch


def _sequence_batch(values: Mapping[str, str], steps: int) -> Batch:
    size = _integer("n", values["n"], 1, LARGEST_SIZE)
    _check_list_size("K", size)
    lengths = _integers("K", values["K"], 0, steps) if "K" in values else [steps]
    if len(lengths) > size:
        raise ValueError(f"-K lists {len(lengths)} lengths, but -n is {size}")
    given = Batch.from_lengths(lengths, steps, Layout(_integer("I", values["I"], 1, 3)))
    *runs, (last, count) = given.runs
    return dataclasses.replace(given, runs=(*runs, (last, count + size - len(lengths))))


def from_flags(operation: str, given: Mapping[str, str]) -> Command:
    """The command for an operation and its flags' values, keyed by letter. Raises ValueError for a bad one."""
    sequence_api, dtype = OPERATIONS[operation]
    values = {**_DEFAULTS[operation], **given}

    def number(letter: str, low: int, high: int = INT_MAX) -> int:
        return _integer(letter, values[letter], low, high)

    def switch(letter: str) -> bool:
        return bool(number(letter, 0, 1))

    try:
        rate = float(values["P"])
    except ValueError:
        raise ValueError(f"-P needs a number, not {values['P'][:40]!r}") from None
    if not 0 <= rate <= 1:
        raise ValueError(f"-P must be between 0 and 1, not {rate}")
    number("t", 0, 1), number("w", 0, 3), number("f", 0)  # checked, but they change nothing
    warnings: list[str] = []
    steps = number("k", 1, LARGEST_SIZE)
    network = Network(
        mode=values["m"],
        input_size=number("W", 1, LARGEST_SIZE),
        hidden_size=number("H", 1, LARGEST_SIZE),
        num_layers=number("l", 1, MOST_LAYERS),
        bias=switch("b"),
        bidirectional=switch("r"),
        skip_input=switch("p"),
        dropout=rate if switch("U") else 0.0,
        dtype=dtype,
    )
    problem = Problem(
        network,
        _sequence_batch(values, steps) if sequence_api else _per_step_batch(values, steps, warnings),
        sequence_api=sequence_api,
        inference=switch("c"),
        passes=Pass(number("F", 0, 7) or Pass.ALL),
        algorithm=number("a", 0, 2),
        dropout_seed=number("M", 0, 2**32 - 1) << 32 | number("L", 0, 2**32 - 1),
    )
    return Command(problem, switch("V"), number("i", 1) if "i" in values else None, switch("o"), tuple(warnings))


def parse(command: str | Sequence[str]) -> Command:
    """Parse `rnn -n 4 ...`, as text or as words. The last repeat of a flag wins."""
    words = iter(command.split() if isinstance(command, str) else command)
    operation = next(words, "")
    if operation not in OPERATIONS:
        raise ValueError(f"the operation must be one of {', '.join(OPERATIONS)}, not {operation[:40]!r}")
    letters, given = FLAG_LETTERS[operation], {}
    for word in words:
        spelling, equals, attached = word.partition("=") if word.startswith("--") else (word, "", "")
        if spelling not in letters:
            raise ValueError(f"{operation} has no flag {spelling[:40]!r}")
        value = attached if equals else next(words, None)
        if value is None or value in letters:
            raise ValueError(f"{spelling} needs a value")
        given[letters[spelling]] = value
    return from_flags(operation, given)


def _flag_values(problem: Problem) -> dict[str, object]:
    net, batch = problem.network, problem.batch
    values: dict[str, object] = {
        "n": batch.size,
        "W": net.input_size,
        "H": net.hidden_size,
        "l": net.num_layers,
        "b": int(net.bias),
        "m": net.mode,
        "p": int(net.skip_input),
        "r": int(net.bidirectional),
        "k": batch.steps,
        "a": problem.algorithm,
        "c": int(problem.inference),
        "F": int(problem.passes) % Pass.ALL,
        "t": 1,
        "w": 1,
    }
    if problem.sequence_api:
        values |= {"K": ",".join(map(str, batch.lengths.tolist())), "I": int(batch.layout)}
    else:
        values["q"] = int(batch.layout is Layout.PADDED)
        if not batch.is_full:
            values["n"] = ",".join(map(str, batch.batch_sizes.tolist()))
    if net.dropout:
        seed = problem.dropout_seed
        values |= {"U": 1, "P": f"{net.dropout:.6f}", "L": seed & 0xFFFFFFFF, "M": seed >> 32}
    return values


def _text(problem: Problem, values: Mapping[str, object], without: Iterable[str]) -> str:
    order = "nWHlbmprkKaIcFtwUPLM" if problem.sequence_api else "nWHlbmprqkcFtwaUPLM"
    shown = values.keys() - set(without)
    operation = ("rnn_seq" if problem.sequence_api else "rnn") + SUFFIXES[problem.network.dtype]
    return " ".join([operation, *(f"-{letter} {values[letter]}" for letter in order if letter in shown)])


def canonical(problem: Problem) -> str:
    """The one way to write a problem. Parsing it gives the problem back."""
    values = _flag_values(problem)
    return _text(problem, values, (letter for letter in ("F" if problem.sequence_api else "qFa") if not values[letter]))


def without_seed(command: str) -> str:
    """A canonical command without its dropout seed."""
    return re.sub(r" -L \d+ -M \d+$", "", command)


def for_driver(problem: Problem) -> str:
    """Arguments for MIOpenDriver, which rejects `-t` and does not run the passes that a backward pass depends on.

    Its own reference applies dropout in inference, where the library does not, so there the dropout flags go.
    """
    network = dataclasses.replace(problem.network, dropout=0.0) if problem.inference else problem.network
    passes, inference = Pass(sum(problem.needed_passes)), problem.inference and not problem.sequence_api
    nearest = Problem(network, problem.batch, problem.sequence_api, inference, passes, problem.algorithm % 2)
    return canonical(nearest.with_dropout_seed(problem.dropout_seed)).replace(" -t 1", "")


def driver_caveats(problem: Problem) -> list[str]:
    """Where `for_driver` cannot give MIOpenDriver 3.4.0 the same problem."""
    caveats = {
        "aborts on rnn_seq -c 1, so such a line has the training forward pass": problem.sequence_api
        and problem.inference,
        "rejects -a 2, so such a line has -a 0": problem.algorithm == 2,
        "has no bf16 RNNs, so such a line needs a later release": problem.network.dtype == "bfloat16",
    }
    return [f"MIOpenDriver 3.4.0 {caveat}" for caveat, applies in caveats.items() if applies]


def logged(problem: Problem, step: Pass, dropout_seed: int) -> str:
    """The command that MIOpen logs for one pass. It leaves the algorithm out, or gives it as 0 or 1."""
    values = _flag_values(dataclasses.replace(problem, passes=step, dropout_seed=dropout_seed))
    values["a"] = min(problem.algorithm, 1)
    return _text(problem, values, ("" if problem.sequence_api else "a") + ("" if step is Pass.FORWARD else "c"))
