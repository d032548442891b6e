"""How scripts/test runs two releases, in a tiny project whose rigs only set a variable."""

import os
import shutil
import sys

import pytest

from helpers import ROOT, execute

pytestmark = pytest.mark.skipif("HOST_ROCM_CC" not in os.environ, reason="scripts/test uses no rig on this machine")

# In place of Debian: each suite is named after the release that it holds.
SETUP = """#!/bin/sh
[ "$DEBIAN_SUITE" != gone ] || { echo "Some detail."; echo "No such package." >&2; exit 1; }
mkdir "$1"
echo "$DEBIAN_SUITE" >"$1/release"
printf '#!/bin/sh\\nRELEASE=%s exec "$@"\\n' "$DEBIAN_SUITE" >"$1/run"
chmod +x "$1/run"
"""
TESTS = """
import os, pytest

def run(name):
    if reason := os.environ.get("PYMIOPEN_RIG_FAILURE"):
        pytest.skip(reason)
    call = f"{name}@{os.environ['RELEASE']}"
    with open("calls", "a") as file:
        print(call, file=file)
    assert call != os.environ.get("FAIL")

def test_plain(): run("plain")

@pytest.mark.miopen
def test_miopen(): run("miopen")
"""
ON_FIRST = ["plain@1", "miopen@1"]


@pytest.fixture
def run(tmp_path):
    """A function that runs scripts/test, and gives the process and the tests that ran."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    files = {
        "pyproject.toml": "[tool.pytest.ini_options]\nmarkers = ['miopen']\n",
        "tests/test_all.py": TESTS,
        "tests/rigs/host_rocm/setup": SETUP,
        "tests/rigs/host_cuda/setup": "#!/bin/sh\nexit 1\n",
        ".venv/bin/pip": '#!/bin/sh\nexit "${PIP_STATUS:-0}"\n',
        ".venv/bin/python": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n',
    }
    sources = "rigs/host_rocm/a.c", "rigs/host_rocm/a.py", "../pymiopen/backends/cpu/kernels/a.c"
    for name, text in (files | {f"tests/{source}": "" for source in sources}).items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def run(*arguments, **changes):
        (tmp_path / "calls").write_text("")
        env = {"DEBIAN_SUITE": "1", "DEBIAN_SECOND_SUITE": "2", "DEBIAN_MIRROR": "unused", "CI": "true"}
        env |= {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": "-p xdist",
            "PYTEST_XDIST_AUTO_NUM_WORKERS": "0",
        }
        done = execute(tmp_path / "scripts/test", *arguments, env=env | changes)
        return done, (tmp_path / "calls").read_text().split()

    return run


@pytest.mark.parametrize(
    ("failing", "status", "expected"),
    [(None, 0, [*ON_FIRST, "miopen@2"]), ("miopen@1", 1, ON_FIRST), ("miopen@2", 1, [*ON_FIRST, "miopen@2"])],
)
def test_both_releases_run_and_either_can_fail(run, failing, status, expected):
    done, calls = run(FAIL=failing)
    assert (done.returncode, calls) == (status, expected)


@pytest.mark.parametrize(("suite", "reason"), [("gone", "No such package."), ("1", "both suites have 1.")])
def test_a_second_release_that_cannot_be_had_is_a_reported_skip(run, suite, reason):
    done, calls = run(DEBIAN_SECOND_SUITE=suite)
    assert (done.returncode, calls) == (0, ON_FIRST)
    assert done.stdout.splitlines()[-1] == f"SKIPPED the second MIOpen release: {reason}"


def test_without_the_first_release_the_tests_hear_why_and_the_second_still_runs(run):
    done, calls = run(DEBIAN_SUITE="gone")
    assert "the host rig could not be built: No such package." in done.stdout
    assert calls == ["miopen@2"]


def test_arguments_make_one_run_on_the_suite_that_is_asked_for(run):
    assert run("-k", "miopen")[1] == ["miopen@1"]
    assert run("-k", "miopen", DEBIAN_SUITE="3")[1] == ["miopen@3"]


def test_a_failed_install_stops_everything(run):
    done, calls = run(PIP_STATUS="7")
    assert (done.returncode, calls) == (7, [])
