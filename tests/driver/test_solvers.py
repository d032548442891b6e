"""Comparing solvers. On the rig, HOST_ROCM_FAULT spoils matrix products, and so the GEMM solver alone."""

import dataclasses

import pytest

import pymiopen
from helpers import cli, record
from pymiopen.driver.solvers import PassSolvers, SolverReport, SolverResult, compare_solvers

FORWARD = "conv -n 2 -c 8 -H 8 -W 8 -k 8 -F 1 -i 1"
INNER_SIZE = 8 * 3 * 3  # of that pass's matrix product
NAIVE, GEMM, DIRECT = "ConvDirectNaiveConvFwd", "GemmFwdRest", "ConvOclDirectFwd"


def statuses(records):
    return {record.engine: record.status for record in records}


@pytest.mark.miopen
def test_each_solver_of_each_pass_has_a_record():
    heard = []
    report = compare_solvers("conv -n 2 -c 8 -H 8 -W 8 -k 8 -F 3 -b 1 -i 1", "miopen", on_record=heard.append)
    assert [step.name for step in report.passes] == ["forward", "backward_data"]
    assert {NAIVE, GEMM, DIRECT, "GemmBwdRest"} <= statuses(report.records).keys()
    assert len(heard) == len(report.records)
    assert not report.failures
    for step in report.passes:
        records = [result.record for result in step.results]
        assert all(list(record.passes) == [step.name] and record.status == "ok" for record in records)
        assert all(record.command.endswith(f"-S {record.engine}") for record in records)
        assert [record.call_ms for record in records] == sorted(record.call_ms for record in records)
        assert [record.engine for record in records if record.chosen] == [step.choice.engine]
        assert f"*  {step.choice.engine} " in report.text()
    assert list(map(pymiopen.Record.from_json, report.to_json().splitlines())) == report.records


@pytest.mark.miopen
@pytest.mark.rig
def test_the_setting_for_a_wrong_solver_avoids_it(monkeypatch):
    monkeypatch.setenv("HOST_ROCM_FAULT", f"skew {INNER_SIZE}")
    immediate = f"{FORWARD} -S 0"  # it takes GEMM, where Find's choice would depend on times
    report = compare_solvers(immediate, "miopen")
    assert statuses(report.records) == {NAIVE: "ok", DIRECT: "ok", GEMM: "mismatch"}
    chosen = report.passes[0].chosen
    assert report.failures == [chosen.record]
    advice = f"forward: {GEMM}, which MIOpen chooses, failed (mismatch); to avoid it, set {chosen.setting}"
    assert report.warnings == [advice]
    done = cli(f"{immediate} --backend miopen", env=dict([chosen.setting.split("=")]))
    assert done.returncode == 0, done.stderr


@pytest.mark.miopen
@pytest.mark.rig
def test_a_crash_costs_only_its_solver_and_the_choice():
    # In this mode Find runs every solver, whatever the database has.
    env = {"HOST_ROCM_FAULT": f"abort {INNER_SIZE}", "MIOPEN_FIND_MODE": "NORMAL"}
    done = cli(f"{FORWARD} --solvers --json --backend miopen", env=env)
    records = list(map(pymiopen.Record.from_json, done.stdout.splitlines()))
    assert done.returncode == 1
    assert statuses(records) == {NAIVE: "ok", DIRECT: "ok", GEMM: "crash"}
    assert not any(record.chosen for record in records)
    assert records[-1].workspace_bytes > 0
    assert "choice is unknown" in done.stderr
    assert f"{GEMM} failed (crash); to avoid it, set MIOPEN_DEBUG_CONV_GEMM=0" in done.stderr


def test_other_back_ends_have_no_solvers():
    with pytest.raises(pymiopen.UnsupportedError, match="only convolutions on the miopen back end"):
        compare_solvers(FORWARD, "reference")


def solver(name, milliseconds, status="ok", chosen=False):
    return SolverResult(record("conv", 1, milliseconds, engine=name, status=status, chosen=chosen), 1, name == "Naive")


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([solver("A", 1), solver("B", 1.4, chosen=True)], []),
        ([solver("A", 0.002), solver("B", 0.008, chosen=True)], []),
        ([solver("A", 1), solver("B", 3, chosen=True)], ["B, takes 3.0 times as long as A"]),
        ([solver("A", 1, "unverified"), solver("B", 3, chosen=True)], []),
        ([solver("B", 3, chosen=True), solver("A", 1, "mismatch")], ["A failed (mismatch); no known setting"]),
        ([solver("Naive", 3, chosen=True)], ["naive solver, Naive; no other applies"]),
        ([solver("A", 1), solver("Naive", 9, chosen=True)], ["naive solver", "9.0 times"]),
    ],
)
def test_warnings_of_a_poor_choice(results, expected):
    report = SolverReport([PassSolvers("forward", record("conv", 1, 1), results)])
    assert len(report.warnings) == len(expected)
    assert all(words in warning for words, warning in zip(expected, report.warnings, strict=True))


def test_a_choice_that_fails_only_after_find_is_a_failure():
    chosen = solver("A", 1, chosen=True)
    choice = dataclasses.replace(chosen.record, status="mismatch", chosen=None)
    assert SolverReport([PassSolvers("forward", choice, [chosen])]).failures == [choice]
