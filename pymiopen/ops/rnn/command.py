"""RNN commands: from flags to a problem, and from a problem to its canonical, logged and MIOpenDriver forms."""

import dataclasses
import re
from collections.abc import Mapping
from functools import lru_cache

from pymiopen.ops.base import Command, Pass
from pymiopen.ops.rnn.flags import PRECISIONS, SUBCOMMANDS, VARIANTS, Variant
from pymiopen.ops.rnn.problem import LARGEST_SIZE, MOST_LAYERS, Batch, Layout, Network, Problem
from pymiopen.ops.values import FlagValues, check_list_size

# The order in which MIOpen logs the flags, which the canonical form follows.
_PER_STEP_ORDER = "nWHlbmprqkcFtwaUPLM"
_SEQUENCE_ORDER = "nWHlbmprkKaIcFtwUPLM"
_SEED_FLAGS = re.compile(r" -L \d+ -M \d+(?= |$)")
# The flags that are always there, the dropout seed, and flags at their usual value, such as " -l 1" or " -r 0".
_DULL_FLAGS = re.compile(r" -(?:t 1|w 1|[LM] \d+|l 1|[bprac] 0)(?= |$)")
_SHARED = 256
_LAST_32_BITS = 2**32 - 1
# Every line gets it, since the lines may be meant for another machine's driver.
_BROKEN_DRIVER = (
    'MIOpenDriver 3.5.1 (ROCm 7.2) runs no RNN line: it prints "Long Name: time Not Found" and exits with 0'
)


# A log has each batch and each network in many commands. Those share one object, which saves time and memory.
_network = lru_cache(_SHARED)(Network)


@lru_cache(_SHARED)
def _per_step_batch(name: str, listed: str, steps: int, layout: Layout) -> Batch:
    sizes = FlagValues(SUBCOMMANDS[name], {"n": listed}).integers("n", 1, LARGEST_SIZE)
    batch = Batch.from_batch_sizes(sizes[:steps], steps, layout)
    if not batch.is_full:
        check_list_size("n", steps)
    return batch


@lru_cache(_SHARED)
def _sequence_batch(name: str, size: int, listed: str, steps: int, layout: Layout) -> Batch:
    check_list_size("K", size)
    lengths = FlagValues(SUBCOMMANDS[name], {"K": listed}).integers("K", 0, steps)
    if len(lengths) > size:
        raise ValueError(f"-K lists {len(lengths)} lengths, but -n is {size}")
    # The sequences that the list does not reach take its last length.
    return Batch.from_lengths(lengths + lengths[-1:] * (size - len(lengths)), steps, layout)


def _batch(name: str, flags: FlagValues, warnings: list[str]) -> Batch:
    steps = flags.integer("k", 1, LARGEST_SIZE)
    if VARIANTS[name].sequence_api:
        size = flags.integer("n", 1, LARGEST_SIZE)
        lengths = flags.text("K") if "K" in flags else str(steps)
        return _sequence_batch(name, size, lengths, steps, Layout(flags.integer("I", 1, 3)))
    count = flags.text("n").count(",") + 1
    if count > steps:
        warnings.append(f"-n lists {count} batch sizes but -k is {steps}, so the list is cut to {steps}")
    return _per_step_batch(name, flags.text("n"), steps, Layout.PADDED if flags.switch("q") else Layout.PACKED)


def from_flags(name: str, values: Mapping[str, str]) -> Command:
    variant, flags = VARIANTS[name], FlagValues(SUBCOMMANDS[name], values)
    rate = flags.fraction("P")
    flags.integer("f", 0)  # it changes nothing, but a bad value is still a mistake
    network = _network(
        mode=flags.text("m"),
        input_size=flags.integer("W", 1, LARGEST_SIZE),
        hidden_size=flags.integer("H", 1, LARGEST_SIZE),
        num_layers=flags.integer("l", 1, MOST_LAYERS),
        bias=flags.switch("b"),
        bidirectional=flags.switch("r"),
        skip_input=flags.switch("p"),
        dropout=rate if flags.switch("U") else 0.0,
        dtype=variant.dtype,
        precision=flags.word("precision", PRECISIONS),
    )
    warnings: list[str] = []
    batch = _batch(name, flags, warnings)
    problem = Problem(
        network,
        batch,
        sequence_api=variant.sequence_api,
        inference=flags.switch("c"),
        passes=Pass(flags.integer("F", 0, 7) or Pass.ALL),
        algorithm=flags.integer("a", 0, 2),
        dropout_seed=flags.integer("M", 0, _LAST_32_BITS) << 32 | flags.integer("L", 0, _LAST_32_BITS),
    )
    command = flags.command(problem, warnings)
    return dataclasses.replace(command, dump=True) if flags.switch("o") else command


@lru_cache(_SHARED)
def _list_text(batch: Batch, of_lengths: bool) -> str:
    """Each sequence's length, or each step's batch size."""
    if of_lengths:
        return "".join(f"{length}," * count for length, count in batch.runs)[:-1]
    pieces = []
    size, reached = batch.size, 0
    for length, count in reversed(batch.runs):
        pieces.append(f"{size}," * (length - reached))
        size, reached = size - count, length
    return "".join(pieces)[:-1]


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
        "F": 0 if problem.passes is Pass.ALL else int(problem.passes),
        "t": 1,
        "w": 1,
    }
    if problem.sequence_api:
        values["K"] = _list_text(batch, of_lengths=True)
        values["I"] = int(batch.layout)
    else:
        values["q"] = int(batch.layout is Layout.PADDED)
        if not batch.is_full:
            values["n"] = _list_text(batch, of_lengths=False)
    if net.dropout:
        high, low = divmod(problem.dropout_seed, 2**32)
        values |= {"U": 1, "P": f"{net.dropout:.6f}", "L": low, "M": high}
    return values


def _text(problem: Problem, values: Mapping[str, object]) -> str:
    name = Variant(problem.sequence_api, problem.dtype).name
    order = _SEQUENCE_ORDER if problem.sequence_api else _PER_STEP_ORDER
    return " ".join([name, *(f"-{letter} {values[letter]}" for letter in order if letter in values)])


def _canonical_values(problem: Problem) -> dict[str, object]:
    values = _flag_values(problem)
    left_out_if_zero = ["F"] if problem.sequence_api else ["q", "F", "a"]
    for letter in left_out_if_zero:
        if not values[letter]:
            del values[letter]
    return values


def canonical(problem: Problem) -> str:
    text = _text(problem, _canonical_values(problem))
    return text if problem.precision == "ieee" else f"{text} --precision {problem.precision}"


def without_seed(command: str) -> str:
    return _SEED_FLAGS.sub("", command)


def label(command: str) -> str:
    return _DULL_FLAGS.sub("", command)


def for_driver(problem: Problem) -> str:
    """The nearest problem that MIOpenDriver 3.4.0 runs rightly; `driver_caveats` says where that is another one."""
    network = problem.network
    if problem.inference:
        # The driver's own reference applies dropout in inference, where the library does not.
        network = dataclasses.replace(network, dropout=0.0)
    nearest = Problem(
        network,
        problem.batch,
        problem.sequence_api,
        inference=problem.inference and not problem.sequence_api,
        passes=Pass(sum(problem.needed_passes)),  # the driver skips the passes that a backward pass depends on
        algorithm=0 if problem.algorithm == 2 else problem.algorithm,
        dropout_seed=problem.dropout_seed,
    )
    values = _canonical_values(nearest)
    del values["t"]  # the library logs it, but the driver rejects it
    return _text(nearest, values)


def driver_caveats(problem: Problem) -> list[str]:
    caveats = []
    if problem.sequence_api and problem.inference:
        caveats.append("aborts on rnn_seq -c 1, so such a line has the training forward pass")
    if problem.algorithm == 2:
        caveats.append("rejects -a 2, so such a line has -a 0")
    if problem.dtype == "bfloat16":
        caveats.append("has no bf16 RNNs, so such a line needs a later release")
    if problem.precision == "tf32":
        caveats.append("has no --precision, so such a line runs in true fp32")
    return [_BROKEN_DRIVER, *(f"MIOpenDriver 3.4.0 {caveat}" for caveat in caveats)]


def logged(problem: Problem, step: Pass, dropout_seed: int) -> str:
    """The command that MIOpen logs for one pass."""
    values = _flag_values(dataclasses.replace(problem, passes=step, dropout_seed=dropout_seed))
    if problem.sequence_api:
        values["a"] = min(problem.algorithm, 1)  # it logs algorithm 2 as 1
    else:
        del values["a"]
    if step is not Pass.FORWARD:
        del values["c"]
    return _text(problem, values)
