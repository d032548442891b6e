"""A replay with a budget: its order, its estimates, and what becomes of a command that it cuts off."""

import io
import math
import random
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

import pymiopen
from helpers import record
from pymiopen.console.progress import ProgressLine
from pymiopen.driver.replaying import estimate, sampling
from pymiopen.driver.replaying.budget import Budget
from pymiopen.driver.replaying.crew import Crew
from pymiopen.driver.replaying.dispatch import Dispatcher
from pymiopen.driver.replaying.groups import grouped
from pymiopen.driver.replaying.jobs import Job, Queue
from pymiopen.driver.replaying.resume import Request
from pymiopen.ops.catalog import parse

# Quick on the cpu back end, but the reference takes several Python calls for each step: minutes in all.
ENDLESS = "rnn -m lstm -n 1 -k 200000 -W 1 -H 1 -l 4"


def job(command, count=1):
    return Job.of(pymiopen.LoggedCommand(parse(command).problem, count))


def ragged_jobs(widths=(8, 64), shapes=300, seed=0):
    generator = random.Random(seed)
    sizes = {(generator.randint(1, 64), 1 + int(generator.lognormvariate(4, 0.6))) for _ in range(shapes)}
    return [
        job(f"rnn -n {batch} -k {steps} -H {width} -F {passes}")
        for batch, steps in sorted(sizes)
        for width in widths
        for passes in (1, 2)
    ]


def order(jobs, beside_errors=(), has_known_fault=lambda job: False):
    return [job for jobs in sampling.rounds(grouped(jobs), beside_errors, has_known_fault) for job in jobs]


def width(job):
    return job.entry.problem.network.hidden_size


def test_errors_come_first_and_then_every_family_before_any_gets_two():
    jobs = ragged_jobs(widths=(8, 64, 512))
    ordered = order(jobs, beside_errors=[jobs[77]])
    assert Counter(ordered) == Counter(jobs)
    assert ordered[0] is jobs[77]
    assert list(map(width, ordered[1:4])) == [8, 64, 512]


def test_extremes_frequent_shapes_and_known_faults_come_before_the_spread():
    longest, widest, frequent = (
        job("rnn -n 1 -k 900 -H 8 -F 1"),
        job("rnn -n 99 -k 2 -H 8 -F 1"),
        job("rnn -n 3 -k 3 -H 8 -F 1", count=50),
    )
    jobs = [*ragged_jobs(), longest, widest, frequent]
    faulty = {jobs[101], jobs[402]}
    by_work = sorted(jobs, key=lambda job: job.work)
    early = set(order(jobs, has_known_fault=faulty.__contains__)[:32])
    assert early >= {longest, widest, frequent, by_work[0], by_work[-1], *faulty}


def test_the_rest_is_spread_by_work():
    widths = Counter(map(width, order(ragged_jobs(widths=(32, 64)))[40:200]))
    assert widths[64] / widths[32] == pytest.approx(3, rel=0.15)  # (32 + 64) x 64 weights, over (32 + 32) x 32


def test_a_fault_that_one_family_always_meets_does_not_starve_the_others():
    ordered = order(ragged_jobs(), has_known_fault=lambda job: width(job) == 8)
    assert Counter(map(width, ordered[:200]))[64] > 80


def test_inference_and_training_are_estimated_apart():
    groups = grouped([job("rnn -n 1 -c 1"), job("rnn -n 2 -c 1"), job("rnn -n 1 -F 1")])
    assert ([len(group.jobs) for group in groups], len({group.family for group in groups})) == ([2, 1], 1)


@pytest.mark.parametrize(
    "milliseconds",
    [
        pytest.param(lambda batch, steps: 0.1 + 1e-3 * batch * steps, id="by work, as on a CPU"),
        pytest.param(lambda batch, steps: 0.02 * steps, id="by steps, as on an idle GPU"),
        pytest.param(lambda batch, steps: 0.01 * steps * (1 + batch // 16), id="by tiles"),
        pytest.param(lambda batch, steps: (batch * steps) ** 1.3, id="out of the cache"),
    ],
)
def test_a_twentieth_of_the_commands_gives_the_total_within_a_tenth(milliseconds):
    jobs = ragged_jobs(widths=(64,), shapes=400)
    noise = np.random.default_rng(0)
    true = {job: milliseconds(job.entry.problem.batch.size, job.entry.problem.batch.steps) for job in jobs}
    timed = order(jobs)[: len(jobs) // 20]
    for each in timed:
        each.record = record(each.command, 1, true[each] * noise.normal(1, 0.03))
    others = estimate.not_run(grouped(jobs))
    assert len(others) == len(jobs) - len(timed)
    total = sum(each.record.total_ms for each in timed) + sum(each.total_ms for each in others)
    assert total == pytest.approx(sum(true.values()), rel=0.1)


def test_a_pass_that_was_never_timed_has_no_estimate():
    jobs = [job("rnn -n 1 -F 1"), job("rnn -n 2 -F 1", count=5), job("rnn -n 1 -F 2")]
    jobs[0].record = record(jobs[0].command, 1, 3.0)
    estimates = [(each.call_ms, each.total_ms) for each in estimate.not_run(grouped(jobs))]
    assert estimates == [pytest.approx((6.0, 30.0)), (None, 0)]


def dispatch(jobs, backend, on_tick, seconds=600):
    """Run the jobs in their order. `on_tick` gets the budget and the worker, and can move the deadline."""
    with closing(Crew(backend, 0, 0, 600, lambda task, share: None)) as crew:
        crew.launch(["rnn"])
        crew.start(math.inf)
        budget = Budget(seconds)
        budget.share_among(grouped(jobs))
        worker = crew.place_of("rnn").workers[0]
        request = Request(0, True, 1, 600)
        Dispatcher(Queue([jobs]), crew, request, budget, lambda *_: None, lambda: on_tick(budget, worker)).run()


def test_a_command_that_is_cut_off_in_its_verification_keeps_its_timings():
    def end_once_timed(budget, worker):
        if worker.timed:
            budget.deadline = 0

    dispatch([slow := job(ENDLESS)], "cpu", end_once_timed)
    assert (slow.record.status, len(slow.record.passes), slow.is_done) == ("unverified", 3, False)
    assert "budget" in slow.record.message


def test_a_slow_command_makes_way_for_the_others_and_is_not_run_if_the_budget_ends():
    slow, quick = job(ENDLESS), job("rnn -n 1")

    def end_after_the_quick_one(budget, worker):
        if quick.is_done:
            budget.deadline = 0
        elif slow.stopped_after is not None:
            budget.deadline = time.monotonic() + 600  # however busy this machine is

    dispatch([slow, quick], "reference", end_after_the_quick_one, seconds=4)
    assert (quick.record.status, slow.record) == ("ok", None)
    (missing,) = estimate.not_run(grouped([slow, quick]))
    assert (missing.command, missing.stopped_after_s >= 1) == (slow.command, True)


def test_a_budget_that_ends_before_the_back_end_has_started_runs_nothing_and_takes_earlier_records(tmp_path):
    log = pymiopen.read_logs(io.BytesIO(b"rnn -n 1\n4\trnn -n 2\nrnn -n 1 -m gru\n"))
    output = tmp_path / "out.jsonl"
    output.write_text(record(log.commands[0].command, 1, 2.0).to_json() + "\n")
    report = pymiopen.replay(log, "cpu", budget=1e-6, output=output)
    assert (len(report.records), report.reused, report.failures) == (1, 1, [])
    assert sorted(each.total_ms for each in report.not_run) == [0, pytest.approx(16.0)]
    assert len(output.read_text().splitlines()) == 1


def test_an_ample_budget_runs_all_of_its_shard_from_the_error_on():
    lines = [f"MIOpenDriver rnn -n {batch}" for batch in range(1, 7)]
    lines.insert(1, "MIOpen Error: host:/src/ocl/rnnocl.cpp:100: Lengths must be > 0")
    log = pymiopen.read_logs(io.BytesIO("\n".join([*lines, ""]).encode()))
    heard = []
    for index in 1, 2:
        heard.append([])
        report = pymiopen.replay(log, "cpu", iterations=1, budget=600, shard=(index, 2), on_record=heard[-1].append)
        assert report.not_run == []
    batches = [[int(each.command.split()[2]) for each in records] for records in heard]
    assert sorted(batches[0] + batches[1]) == [1, 2, 3, 4, 5, 6]
    assert 1 in (batches[0][0], batches[1][0])


def progress_in_a_file(commands, seconds):
    file = io.StringIO()
    now = 0
    progress = ProgressLine(file, clock=lambda: now)
    progress.announce(pymiopen.Forecast(0, commands, seconds))
    for now in range(seconds):
        progress.on_forecast(pymiopen.Forecast(commands * now // seconds, commands, seconds - now))
    return file.getvalue().splitlines()


def test_a_file_hears_of_a_long_replay_at_once_and_then_ever_more_rarely():
    lines = progress_in_a_file(100_000, 36_000)
    assert "100000 commands will take roughly 10.0 h" in lines[0]
    assert lines[1] == "replaying: 27/100000, about 10.0 h left"
    assert 20 < len(lines) < 80
    assert progress_in_a_file(20, 7) == []
