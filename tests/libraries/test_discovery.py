"""Finding MIOpen and HIP. Each case needs a fresh process; stand-in libraries play the broken installs."""

import json
import os
import re
import shutil

import pytest

import pymiopen
from helpers import WITHOUT_CUDA_RIG, cli, execute, python
from pymiopen.backends import NAMES
from pymiopen.libraries.hip import runtime

NO_ROCM = {"ROCM_PATH": None, "LD_LIBRARY_PATH": None, "PYMIOPEN_LIBRARY": None}  # None unsets a variable
WHERE = "import pymiopen; library = pymiopen.load_library(); print(library.found_by, library.path, sep='|')"


def stand_in(path, source="int miopenCreate(void) { return 0; }"):
    path.parent.mkdir(parents=True, exist_ok=True)
    execute("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path, input=source, check=True)
    return str(path.resolve())


def torch_wheel(folder):
    """A ROCm build of PyTorch in that folder. Returns the path of its MIOpen."""
    library = stand_in(folder / "torch/lib/libMIOpen.so")
    (folder / "torch/__init__.py").write_text("raise SystemExit('PyTorch must not be imported')")
    return library


@pytest.fixture(scope="module")
def no_rocm():
    if python(WHERE, env=NO_ROCM).returncode == 0:
        pytest.skip("this machine has a MIOpen of its own")
    return NO_ROCM | WITHOUT_CUDA_RIG | {"CUDA_VISIBLE_DEVICES": ""}


def test_importing_loads_nothing_native_or_optional():
    done = python(
        "import sys, pymiopen.cli; from pymiopen import *\n"
        "print([name for name in ('hip', 'rocm', 'cuda', 'torch', 'ml_dtypes', 'matplotlib') if name in sys.modules])\n"
        "print([name for name in ('MIOpen', 'amdhip', '_kernels', 'cudnn') if name in open('/proc/self/maps').read()])"
    )
    assert done.stdout == "[]\n[]\n"


def test_help_does_not_wait_for_numpy():
    for words in "--help", "rnn --help", "replay --help":
        done = cli(words, env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert "click" in done.stderr
        assert "numpy" not in done.stderr
    assert all(name in done.stdout for name in NAMES)


@pytest.mark.rig
def test_the_self_test_passes_and_shows_a_planted_crash():
    done = cli("info --check")
    assert done.returncode == 0
    assert len(re.findall(r"self-test: ([1-9]\d*) of \1\b", done.stdout)) == done.stdout.count("self-test") > 0
    done = cli("info --check --json", env={"HOST_ROCM_FAULT": "abort 6"})
    found = json.loads(done.stdout)["backends"]
    assert done.returncode == 1
    assert found["miopen"]["passed"] < found["torch"]["passed"]
    assert found["cpu"]["passed"] == 5
    assert found["miopen"]["failures"][0][-1].endswith("--backend miopen")


def test_a_bad_setting_costs_info_one_back_end():
    found = json.loads(cli("info --json", env={"PYMIOPEN_THREADS": "x"}).stdout)["backends"]
    assert "PYMIOPEN_THREADS" in found["cpu"]["reason"]
    assert found["reference"]["available"] is True


def test_with_no_gpu_the_main_job_runs_on_the_cpu(no_rocm):
    done = cli("rnn -n 4 -W 8 -H 16 -m lstm", env=no_rocm)
    assert (done.returncode, done.stderr) == (0, "")
    assert "back end: cpu" in done.stdout
    assert done.stdout.endswith("status: ok\n")


@pytest.mark.parametrize("name", ["miopen", "cuda", "cudnn"])
def test_a_back_end_asked_for_by_name_never_falls_back(no_rocm, name):
    for done in cli(f"rnn --backend {name}", env=no_rocm), cli("rnn", env=no_rocm | {"PYMIOPEN_BACKEND": name}):
        assert done.returncode == 3
        assert done.stderr.count("\n") == 1
        assert "install" in done.stderr


def test_info_lists_every_place_tried(no_rocm, tmp_path):
    env = no_rocm | {"ROCM_PATH": str(tmp_path)}
    text = cli("info", env=env).stdout
    report = json.loads(cli("info --json", env=env).stdout)
    for place in (
        "PYMIOPEN_LIBRARY",
        f"{tmp_path}/lib/libMIOpen.so.1",
        "/opt/rocm/lib",
        "torch/lib",
        "rocm_sdk",
        "system",
    ):
        assert place in text
    assert "libmiopen1" in report["backends"]["miopen"]["install"]
    assert report["default"] == "cpu"
    assert report["backends"]["cpu"]["available"] is True


@pytest.mark.miopen
def test_info_shows_the_libraries_in_use():
    report = json.loads(cli("info --json").stdout)
    found = report["backends"]["miopen"]["environment"]
    assert report["default"] == "miopen"
    assert found["miopen_library"] == pymiopen.load_library().path
    assert found["hip_library"] == runtime().path
    assert found["miopen"] == ".".join(map(str, pymiopen.load_library().version))


def test_the_search_order(no_rocm, tmp_path):
    """Each step adds a copy in an earlier place, which must then win."""
    system = stand_in(tmp_path / "system/libMIOpen.so.1")
    env = no_rocm | {"PYTHONPATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path / "system")}
    assert python(WHERE, env=env).stdout == f"the system's library path|{system}\n"
    wheel = stand_in(tmp_path / "wheel/libMIOpen.so.1")
    (tmp_path / "rocm_sdk.py").write_text(f"def find_libraries(name): return [{wheel!r}]")
    assert python(WHERE, env=env).stdout == f"ROCm's wheels|{wheel}\n"
    torch = torch_wheel(tmp_path)
    assert python(WHERE, env=env).stdout == f"PyTorch's wheel|{torch}\n"
    rocm = stand_in(tmp_path / "rocm/lib/libMIOpen.so.1")
    env["ROCM_PATH"] = str(tmp_path / "rocm")
    assert python(WHERE, env=env).stdout == f"ROCM_PATH|{rocm}\n"
    assert python(f"import ctypes; ctypes.CDLL({torch!r}); {WHERE}", env=env).stdout == f"already loaded|{torch}\n"
    assert python(WHERE, env=env | {"PYMIOPEN_LIBRARY": wheel}).stdout == f"PYMIOPEN_LIBRARY|{wheel}\n"


def test_the_wheels_are_tried_before_opt_rocm(no_rocm):
    tried = json.loads(cli("info --json", env=no_rocm).stdout)["backends"]["miopen"]["tried"]
    places = [line.partition(":")[0] for line in tried]
    assert places[-4:] == ["PyTorch's wheel", "ROCm's wheels", "/opt/rocm", "the system's library path"]


@pytest.mark.parametrize("variable", ["ROCM_PATH", "LD_LIBRARY_PATH"])
def test_a_second_miopen_beside_a_wheels_is_named_until_the_user_chooses(no_rocm, tmp_path, variable):
    torch = torch_wheel(tmp_path)
    other = stand_in(tmp_path / "rocm/lib/libMIOpen.so.1")
    folder, used, unused = ("rocm", other, torch) if variable == "ROCM_PATH" else ("rocm/lib", torch, other)
    env = no_rocm | {"PYTHONPATH": str(tmp_path), variable: str(tmp_path / folder)}
    warning = python(WHERE, env=env).stderr
    assert f"using {used} (" in warning
    assert f"there is also {unused} (" in warning
    assert "set PYMIOPEN_LIBRARY" in warning
    assert python(WHERE, env=env | {"PYMIOPEN_LIBRARY": used}).stderr == ""
    assert python(f"import ctypes; ctypes.CDLL({used!r}); {WHERE}", env=env).stderr == ""


def test_a_link_to_the_same_miopen_is_not_a_second_one(no_rocm, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libMIOpen.so.1").symlink_to(torch_wheel(tmp_path))
    done = python(WHERE, env=no_rocm | {"PYTHONPATH": str(tmp_path), "ROCM_PATH": str(tmp_path)})
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.rig
def test_replay_and_info_tell_of_a_second_miopen(tmp_path):
    torch = torch_wheel(tmp_path)
    env = {"PYTHONPATH": str(tmp_path)}
    done = cli("replay - -i 1", input="rnn -n 1", env=env)
    assert done.returncode == 0
    assert done.stderr.count(f"there is also {torch} (PyTorch's wheel)") == 1
    env["PYMIOPEN_LIBRARY"] = pymiopen.load_library().path
    assert f"  also installed: {torch} (PyTorch's wheel)\n" in cli("info", env=env).stdout


@pytest.mark.parametrize("failure", ["UnboundLocalError", "ValueError"])
def test_a_rocm_sdk_that_fails_is_one_more_place_tried(no_rocm, tmp_path, failure):
    """The real one raises UnboundLocalError when the wheel of its libraries is absent."""
    (tmp_path / "rocm_sdk.py").write_text(f"def find_libraries(name): raise {failure}('py_module')")
    done = cli("info", env=no_rocm | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 0
    assert f"tried ROCm's wheels: rocm_sdk finds no MIOpen ({failure}: py_module)" in done.stdout
    assert "rocm[libraries]" in done.stdout


def test_a_bad_override_is_never_passed_over_for_another_copy(tmp_path):
    done = cli("rnn --backend miopen", env={"PYMIOPEN_LIBRARY": str(tmp_path / "missing.so")})
    assert done.returncode == 3
    assert "missing.so" in done.stderr


def test_auto_says_why_it_passes_over_a_broken_miopen(no_rocm, tmp_path):
    stand_in(tmp_path / "lib/libMIOpen.so.1", "extern int lost; int miopenCreate(void) { return lost; }")
    done = cli("rnn --json", env=no_rocm | {"ROCM_PATH": str(tmp_path)})
    assert json.loads(done.stdout)["backend"] == "cpu"
    assert done.stderr.startswith("warning: passing over the miopen back end")
    assert "undefined symbol: lost" in done.stderr


def test_a_function_that_an_old_miopen_lacks_fails_at_first_use_by_name(tmp_path):
    done = python(
        "import pymiopen; library = pymiopen.load_library(); print('loaded'); library.miopenRNNForward",
        env={"PYMIOPEN_LIBRARY": stand_in(tmp_path / "libMIOpen.so.1")},
    )
    assert done.stdout == "loaded\n"
    assert "UnsupportedError: this MIOpen" in done.stderr
    assert "has no miopenRNNForward" in done.stderr


@pytest.fixture
def second_hip(tmp_path):
    (tmp_path / "lib").mkdir()
    return shutil.copy(runtime().path, tmp_path / "lib/libamdhip64.so")


@pytest.mark.rig
def test_hip_python_is_steered_to_miopens_runtime(second_hip):
    """Left alone, hip-python would take the decoy, which comes first on both of its search paths."""
    decoy = second_hip.parent
    done = python(
        "import pymiopen; from pymiopen.libraries.miopen import loaded_files\n"
        "handle = pymiopen.Handle(); handle.stream = handle.device.create_stream(); print(loaded_files('libamdhip64'))",
        env={
            "PYMIOPEN_LIBRARY": pymiopen.load_library().path,
            "ROCM_PATH": str(decoy.parent),
            "LD_LIBRARY_PATH": f"{decoy}:{os.environ['LD_LIBRARY_PATH']}",
        },
    )
    assert done.stdout == f"{[runtime().path]}\n", done.stderr


@pytest.mark.rig
def test_two_hip_runtimes_are_refused_with_both_paths(second_hip):
    done = python(f"import ctypes, pymiopen; ctypes.CDLL({str(second_hip)!r}); pymiopen.Handle()")
    assert f"two HIP runtimes are loaded: MIOpen uses {runtime().path}" in done.stderr
    assert str(second_hip) in done.stderr


@pytest.mark.miopen
def test_a_missing_device_or_hip_python_is_named():
    done = cli("rnn --backend miopen --device 99")
    assert done.returncode == 3
    assert "no HIP device 99" in done.stderr
    done = python("import sys, pymiopen; sys.modules['hip'] = None; pymiopen.Handle()")
    assert "BackendUnavailableError: hip-python cannot be imported" in done.stderr
