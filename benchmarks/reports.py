"""How long reports and comparisons take for a job with variable lengths, and how many lines they have.

    python benchmarks/reports.py [COMMANDS]

The records' times are made up: nothing runs on a device.
"""

import io
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pymiopen
from pymiopen.results.record import Record, Status, Timing

T = TypeVar("T")
_PASSES = {1: "forward", 2: "backward_data", 4: "backward_weights"}
_BATCH = 32
_FAILING_STEPS = 395  # longer calls are given a mismatch


def made_up_records(count: int) -> list[Record]:
    draw = random.Random(0)
    records: list[Record] = []
    while len(records) < count:
        steps = draw.randint(50, 400)
        lengths = ",".join(map(str, [steps, *(draw.randint(1, steps) for _ in range(_BATCH - 1))]))
        for flag, name in _PASSES.items():
            milliseconds = steps * draw.uniform(0.02, 0.03)
            record = Record(
                command=f"rnn_seq -n {_BATCH} -W 80 -H 512 -l 2 -b 1 -m lstm -p 0 -r 1 -k {steps} -K {lengths} "
                f"-a 0 -I 2 -c 0 -F {flag} -t 1 -w 1",
                backend="miopen",
                device="no device",
                status=Status.OK,
                passes={name: Timing(milliseconds, milliseconds, 2 * milliseconds, milliseconds, 1000.0, 10)},
                tolerance=1e-4,
            )
            if steps > _FAILING_STEPS:
                record.status, record.wrong, record.message = Status.MISMATCH, ["y"], "y is wrong"
            records.append(record)
    return records[:count]


def timed(task: str, work: Callable[[], T]) -> T:
    started = time.process_time()
    result = work()
    lines = f", {len(result.splitlines())} lines" if isinstance(result, str) else ""
    print(f"{task}: {time.process_time() - started:.1f} s of CPU time{lines}")
    return result


def time_outputs(name: str, result: pymiopen.Report | pymiopen.Comparison, folder: Path) -> str:
    """Returns the JSON."""
    timed(f"{name}, text", result.text)
    timed(f"{name}, plot", lambda: result.plot(folder / "plot.png"))
    timed(f"{name}, CSV", lambda: result.write_csv(io.StringIO(newline="")))
    return timed(f"{name}, JSON", result.to_json)


def main() -> None:
    records = made_up_records(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "results.jsonl")
        report = timed("report, ranking", lambda: pymiopen.Report(records))
        path.write_text(time_outputs("report", report, path.parent))
        comparison = timed("compare, reading two files", lambda: pymiopen.compare(path, path, threshold=1.1))
        time_outputs("compare", comparison, path.parent)


if __name__ == "__main__":
    main()
