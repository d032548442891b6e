"""_capi.py against the installed miopen.h, and the binding of its functions."""

import ctypes
import pickle
import re
import runpy
import sys

import pytest

import pymiopen
from helpers import ROOT, execute, rocm_file
from pymiopen import _capi
from pymiopen.libraries import miopen_status
from pymiopen.libraries.integers import without_truncation

FUNCTIONS = {name: value for name, value in vars(_capi).items() if isinstance(value, _capi.Function)}


@pytest.fixture(scope="module")
def header():
    return rocm_file("include/miopen/miopen.h")


@pytest.fixture(scope="module")
def installed(header, tmp_path_factory):
    path = tmp_path_factory.mktemp("capi") / "generated.py"
    execute(sys.executable, ROOT / "scripts/generate-capi", header, "--output", path, check=True)
    return path, runpy.run_path(path)


@pytest.mark.miopen
def test_it_is_what_the_installed_header_generates(installed):
    path, declared = installed
    if declared["HEADER_VERSION"] == _capi.HEADER_VERSION:
        assert path.read_text() == (ROOT / "pymiopen/_capi.py").read_text()
    # Another release adds and drops functions, but must agree on the ones that the wrappers call.
    for name in FUNCTIONS.keys() & declared.keys():
        if re.search("RNN|Dropout|TensorDescriptor$", name):
            assert vars(FUNCTIONS[name]) == vars(declared[name]), name


@pytest.mark.miopen
def test_the_generator_agrees_with_a_compiler(header, installed, tmp_path):
    """Every function of the header is there, and each constant, size and offset is what C++ says."""
    declared, claims = installed[1], []
    text = re.sub(r"/\*.*?\*/|//.*?$", "", header.read_text(), flags=re.S | re.M)
    functions = {name: value for name, value in declared.items() if isinstance(value, declared["Function"])}
    assert set(re.findall(r"MIOPEN_EXPORT[\w\s*]*?(miopen\w+)\s*\(", text)) == functions.keys()
    assert len(functions) > 200
    for name, function in functions.items():
        kinds = [function.restype, *function.argtypes]
        codes = [100 * (k in (ctypes.c_float, ctypes.c_double)) + ctypes.sizeof(k) if k else 0 for k in kinds]
        claims.append(f"matches<{', '.join(map(str, codes))}>({name})")
    for name, value in declared.items():
        if type(value) is int:
            claims.append(f"(long long){name} == {value}LL")
        elif name.startswith("miopen") and isinstance(value, type):
            claims.append(f"sizeof({name}) == {ctypes.sizeof(value)}")
            fields = [field for field, _ in getattr(value, "_fields_", ()) if field[0] != "_"]
            claims += [f"offsetof({name}, {field}) == {getattr(value, field).offset}" for field in fields]
    (tmp_path / "hip").mkdir()
    (tmp_path / "hip/hip_runtime_api.h").write_text("#include <stdint.h>\ntypedef struct stream *hipStream_t;")
    (tmp_path / "hip/hip_version.h").touch()
    (tmp_path / "claims.cpp").write_text(
        "#include <miopen/miopen.h>\n#include <type_traits>\n#include <utility>\n"
        "template <class T> constexpr int code = 100 * std::is_floating_point_v<T> + sizeof(T);\n"
        "template <> constexpr int code<void> = 0;\n"
        "template <int... C, class R, class... A> constexpr bool matches(R (*)(A...)) {\n"
        "    using std::integer_sequence;\n"
        "    return std::is_same_v<integer_sequence<int, C...>, integer_sequence<int, code<R>, code<A>...>>;\n"
        "}\n" + "".join(f"static_assert({claim});\n" for claim in claims)
    )
    flags = "-std=c++17", "-fsyntax-only", "-w", "-DMIOPEN_BETA_API=1", f"-I{tmp_path}", f"-I{header.parents[1]}"
    done = execute("g++", *flags, tmp_path / "claims.cpp")
    assert done.returncode == 0, done.stderr


@pytest.mark.miopen
def test_every_installed_function_binds(installed):
    library = pymiopen.load_library()
    for name in FUNCTIONS.keys() & installed[1].keys():
        assert getattr(library, name).argtypes == without_truncation(FUNCTIONS[name].argtypes)
    assert library.version == installed[1]["HEADER_VERSION"]
    assert library.miopenGetErrorString(_capi.miopenStatusBadParm) == b"miopenStatusBadParm"
    with pytest.raises(AttributeError, match="miopenNonsense"):
        library.miopenNonsense()


@pytest.mark.miopen
def test_a_bad_status_from_the_library_raises():
    with pytest.raises(
        pymiopen.BadParmError, match="miopenGetTensorNumBytes failed with miopenStatusBadParm"
    ) as caught:
        pymiopen.load_library().miopenGetTensorNumBytes(None, ctypes.c_size_t())
    assert pickle.loads(pickle.dumps(caught.value)).status == _capi.miopenStatusBadParm


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (_capi.miopenStatusInvalidValue, ValueError),
        (_capi.miopenStatusAllocFailed, MemoryError),
        (_capi.miopenStatusNotImplemented, pymiopen.UnsupportedError),
        (_capi.miopenStatusUnknownError, pymiopen.DeviceError),
        (99, pymiopen.MIOpenError),
    ],
)
def test_each_status_has_its_type(code, kind):
    with pytest.raises(kind, match="miopenCreate failed"):
        miopen_status.check("miopenCreate", code)
