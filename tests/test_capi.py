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


def generate(output, *headers):
    return execute(sys.executable, ROOT / "scripts/generate-capi", *headers, "--output", output)


def declarations(output, *headers):
    done = generate(output, *headers)
    assert done.returncode == 0, done.stderr
    return runpy.run_path(output)


@pytest.fixture(scope="module")
def installed(header, tmp_path_factory):
    return declarations(tmp_path_factory.mktemp("capi") / "generated.py", header)


def meaning(value):
    """A declaration in a form that can be compared between modules, each of which has its own classes."""
    if hasattr(value, "argtypes") and not isinstance(value, type):
        return [meaning(kind) for kind in (value.restype, *value.argtypes)]
    if hasattr(value, "_fields_"):
        return [(name, meaning(kind)) for name, kind in value._fields_]
    if hasattr(value, "_argtypes_"):
        return [meaning(kind) for kind in (value._restype_, *value._argtypes_)]
    return getattr(value, "__name__", value)


@pytest.mark.miopen
def test_it_agrees_with_the_installed_header(installed):
    names = {name for name in installed if name.lower().startswith("miopen")}
    if installed["HEADER_VERSION"] not in _capi.HEADER_VERSIONS:
        # Another release may add, drop or change names, but must agree on those of ours that the wrappers use.
        modules = [path for path in ROOT.glob("pymiopen/**/*.py") if path.name != "_capi.py"]
        used = set(re.findall(r"\w+", "".join(path.read_text() for path in modules)))
        used |= {name for name in FUNCTIONS if re.search("RNN|Dropout|(?<!Problem)TensorDescriptor$", name)}
        names &= used & vars(_capi).keys()
    assert {"miopenRNNForwardTraining", "miopenLSTM"} <= names
    assert {name: meaning(vars(_capi).get(name)) for name in names} == {
        name: meaning(installed[name]) for name in names
    }


@pytest.mark.miopen
def test_it_is_what_its_headers_generate(header, tmp_path):
    at_hand = {}
    for path in header, *ROOT.glob(".rig*/rocm/include/miopen/miopen.h"):
        numbers = re.findall(r"VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", path.with_name("version.h").read_text())
        at_hand[tuple(map(int, numbers))] = path
    if absent := [version for version in _capi.HEADER_VERSIONS if version not in at_hand]:
        pytest.skip(f"_capi.py was generated from headers that are not here: {absent}")
    declarations(tmp_path / "generated.py", *(at_hand[version] for version in _capi.HEADER_VERSIONS))
    assert (tmp_path / "generated.py").read_text() == (ROOT / "pymiopen/_capi.py").read_text()


def small_header(folder, minor, text):
    (folder := folder / str(minor)).mkdir()
    parts = {"MAJOR": 3, "MINOR": minor, "PATCH": 0}
    (folder / "version.h").write_text("".join(f"#define MIOPEN_VERSION_{part} {n}\n" for part, n in parts.items()))
    (folder / "miopen.h").write_text(text)
    return folder / "miopen.h"


OLD_HEADER = """
typedef enum { miopenKept, miopenOldName } miopenKind_t;
typedef struct { int size; } miopenPair_t;
typedef int miopenCount_t;
int miopenDropped(miopenKind_t kind);
"""


def test_the_generator_keeps_what_either_header_declares(tmp_path):
    old = small_header(tmp_path, 9, OLD_HEADER)
    text = "typedef enum { miopenKept, miopenNewName, miopenAdded } miopenKind_t; int miopenNew(double rate);"
    new = small_header(tmp_path, 10, text)
    both = declarations(tmp_path / "both.py", new, old)
    assert (both["HEADER_VERSIONS"], both["HEADER_VERSION"]) == (((3, 9, 0), (3, 10, 0)), (3, 10, 0))
    assert [both[f"miopen{name}"] for name in ("Kept", "OldName", "NewName", "Added")] == [0, 1, 1, 2]
    assert both["ENUMS"] == {"miopenKind_t": "miopenKept miopenOldName miopenNewName miopenAdded"}
    assert (both["miopenDropped"].argtypes, both["miopenNew"].argtypes) == ((ctypes.c_int,), (ctypes.c_double,))
    declarations(tmp_path / "again.py", old, new)
    assert (tmp_path / "again.py").read_text() == (tmp_path / "both.py").read_text()


def test_the_generator_keeps_the_first_names_of_parameters(tmp_path):
    text = "int miopenSum(const int count, const void* const* xs, const int sizes[], size_t* c_total, float);"
    old, new = small_header(tmp_path, 1, text), small_header(tmp_path, 2, text.replace("count", "n"))
    expected = "int count, const void* const* xs, const int* sizes, size_t* c_total, float argument5"
    assert declarations(tmp_path / "both.py", new, old)["miopenSum"].parameters == expected


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ("miopenOldName", "miopenOldName = 5", "miopenOldName"),
        ("int size;", "int size; int more;", "miopenPair_t"),
        ("int miopenCount_t", "long miopenCount_t", "miopenCount_t"),
        ("miopenKind_t kind", "miopenKind_t kind, int more", "miopenDropped"),
    ],
)
def test_the_generator_refuses_headers_that_disagree(tmp_path, before, after, name):
    headers = small_header(tmp_path, 1, OLD_HEADER), small_header(tmp_path, 2, OLD_HEADER.replace(before, after))
    done = generate(tmp_path / "both.py", *headers)
    assert (done.returncode, (tmp_path / "both.py").exists()) == (1, False)
    assert done.stderr.startswith(f"generate-capi: the headers disagree on {name}:")


@pytest.mark.miopen
def test_the_generator_agrees_with_a_compiler(header, installed, tmp_path):
    """Every function of the header is there, and each constant, size and offset is what C++ says."""
    claims = []
    text = re.sub(r"/\*.*?\*/|//.*?$", "", header.read_text(), flags=re.S | re.M)
    functions = {name: value for name, value in installed.items() if isinstance(value, installed["Function"])}
    # Older headers leave MIOPEN_EXPORT off some functions.
    assert set(re.findall(r"(?:MIOPEN_EXPORT|miopenStatus_t)[\w\s*]*?(miopen\w+)\s*\(", text)) == functions.keys()
    assert len(functions) > 200
    for name, function in functions.items():
        kinds = [function.restype, *function.argtypes]
        codes = [100 * (k in (ctypes.c_float, ctypes.c_double)) + ctypes.sizeof(k) if k else 0 for k in kinds]
        claims.append(f"matches<{', '.join(map(str, codes))}>({name})")
    for name, value in installed.items():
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
    for name in FUNCTIONS.keys() & installed.keys():
        assert getattr(library, name).argtypes == without_truncation(FUNCTIONS[name].argtypes)
    assert library.version == installed["HEADER_VERSION"]
    assert library.miopenGetErrorString(_capi.miopenStatusBadParm) == b"miopenStatusBadParm"
    with pytest.raises(AttributeError, match="miopenNonsense"):
        library.miopenNonsense()


@pytest.mark.miopen
def test_a_function_that_this_release_lacks_is_named(installed):
    library = pymiopen.load_library()
    lacking = [name for name in FUNCTIONS if not hasattr(ctypes.CDLL(library.path), name)]
    if library.version in _capi.HEADER_VERSIONS:
        assert set(lacking) == FUNCTIONS.keys() - installed.keys()
    for name in lacking:
        for use in getattr, type(library).prepare:
            with pytest.raises(pymiopen.UnsupportedError, match=f"this MIOpen .* has no {name};"):
                use(library, name)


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
