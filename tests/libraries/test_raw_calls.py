"""The functions of load_library(), called as a user would."""

import ctypes
import inspect
import pickle
import pydoc
import struct
import threading
import weakref

import numpy as np
import pytest

import pymiopen
from pymiopen import DeviceArray, Handle, RNNDescriptor, TensorDescriptor, _capi
from pymiopen.devices.host import HostDevice
from pymiopen.libraries.miopen import Library
from pymiopen.support.types import numpy_dtype

pytestmark = pytest.mark.miopen

SHAPE = (1, 2, 2, 2)
VALUES = np.arange(8).reshape(SHAPE)


@pytest.fixture
def library():
    """A binding of its own, so that a test may change its functions."""
    loaded = pymiopen.load_library()
    return Library(ctypes.CDLL(loaded.path), loaded.found_by)


def tensor(handle, dtype="float32"):
    return TensorDescriptor(SHAPE, dtype), DeviceArray.from_numpy(VALUES.astype(numpy_dtype(dtype)), handle.device)


@pytest.fixture
def fill(handle):
    """Good arguments for miopenSetTensor."""
    desc, y = tensor(handle)
    return {"handle": handle, "yDesc": desc, "y": y, "alpha": 3}


def test_wrappers_and_numbers_pass_by_position_and_keyword(library, handle):
    (desc, a), (_, c) = tensor(handle), tensor(handle)
    library.miopenOpTensor(handle, _capi.miopenTensorOpMul, 1, desc, a, 2, desc, a, C=c, cDesc=desc, beta=-0.5)
    np.testing.assert_array_equal(c.numpy(), 2 * VALUES**2 - 0.5 * VALUES)


def test_a_stream_and_a_subclass_pass(library):
    class OwnHandle(Handle):
        pass

    with OwnHandle() as handle, handle.device.create_stream() as stream:
        library.miopenSetStream(handle, streamID=stream)
        assert handle.stream == stream.pointer
        library.miopenSetStream(handle, None)


def test_a_created_descriptor_passes_only_as_its_own_kind(library):
    with library.create("ConvolutionDescriptor") as conv:
        library.miopenInitConvolutionNdDescriptor(conv, 2, [1, 1], (2, 2), np.ones(2, int), _capi.miopenConvolution)
        rank, sizes = ctypes.c_int(), (ctypes.c_int * 4)()
        x, w = TensorDescriptor((1, 3, 8, 8)), TensorDescriptor((5, 3, 3, 3))
        library.miopenGetConvolutionNdForwardOutputDim(conv, x, w, rank, sizes)
        assert list(sizes) == [1, 5, 4, 4]
        with pytest.raises(TypeError, match=r"convDesc must be a ConvolutionDescriptor .* not TensorDescriptor"):
            library.miopenGetConvolutionNdForwardOutputDim(x, conv, w, rank, sizes)
        with pytest.raises(TypeError, match=r"tensorDesc must be a TensorDescriptor .* not ConvolutionDescriptor"):
            library.size("miopenGetTensorNumBytes", conv)


@pytest.mark.parametrize(
    "alpha",
    [
        *(0, 1, -3, 10**6, -70000, True, 0.25, 1e6, np.float16(2.5), np.float32(2.5), np.int64(70000), np.array(4.0)),
        numpy_dtype("bfloat16").type(1.5),
    ],
    ids=repr,
)
def test_any_number_is_a_factor(library, fill, alpha):
    library.miopenSetTensor(**fill | {"alpha": alpha})
    assert (fill["y"].numpy() == float(alpha)).all()


def test_addresses_and_ctypes_objects_pass(library, handle, fill):
    two = ctypes.c_float(2)
    array = np.array([2], np.float32)
    pointers = ctypes.addressof(two), ctypes.byref(two), ctypes.pointer(two), (ctypes.c_float * 1)(2), two
    for alpha in *pointers, array.ctypes.data, array.ctypes, struct.pack("f", 2):
        desc, y = tensor(handle)
        library.miopenSetTensor(handle.pointer, ctypes.c_void_p(desc.pointer), y.pointer, alpha)
        assert (y.numpy() == 2).all()
    with pytest.raises(pymiopen.BadParmError, match=r"alpha must be a number.* not None"):
        library.miopenSetTensor(**fill | {"alpha": None})
    with pytest.raises(pymiopen.BadParmError, match="miopenSetTensor failed"):
        library.miopenSetTensor(**fill | {"yDesc": None})


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8"])
def test_a_fill_value_has_the_type_of_the_tensor(library, handle, dtype):
    desc, y = tensor(handle, dtype)
    value = -7 if "int" in dtype else 1.006  # which bfloat16 rounds up
    library.miopenSetTensor(handle, desc.pointer, y, value)
    assert (y.numpy() == numpy_dtype(dtype).type(value)).all()


def test_each_call_gets_its_factors_in_the_type_that_it_reads(library, handle):
    """For these tensors, the first two calls read float16 factors, and the third float32."""
    (desc, x), (_, y) = tensor(handle, "float16"), tensor(handle, "float16")
    library.miopenScaleTensor(handle, desc, y, 2)
    np.testing.assert_array_equal(y.numpy(), 2 * VALUES)
    library.miopenTransformTensor(handle, 3, desc, x, 0.5, desc, y)
    np.testing.assert_array_equal(y.numpy(), 4 * VALUES)
    library.miopenOpTensor(handle, _capi.miopenTensorOpAdd, 1, desc, x, 2, desc, x, 0.5, desc, y)
    np.testing.assert_array_equal(y.numpy(), 5 * VALUES)


@pytest.mark.parametrize(("dtype", "alpha"), [("int8", 128), ("int32", 0.5), ("float16", 1e6), ("int32", np.nan)])
def test_a_factor_that_its_type_cannot_hold_is_named(library, handle, dtype, alpha):
    with pytest.raises(ValueError, match=f"miopenSetTensor: alpha .*{dtype}"):
        library.miopenSetTensor(handle, *tensor(handle, dtype), alpha)


def test_zero_stays_a_null_pointer_where_that_means_one(library, fill):
    with pytest.warns(RuntimeWarning, match="alpha is a null pointer") as caught:
        library.prepare("miopenSetOpArgsConvForward", None, None, 0, 0, fill["y"])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("name", "value", "kind", "words"),
    [
        ("handle", lambda good: good["yDesc"], TypeError, "must be a Handle or its address, not TensorDescriptor"),
        ("handle", lambda good: 1, ValueError, "1 cannot be an address"),
        ("yDesc", lambda good: good["y"], TypeError, "not DeviceArray"),
        ("yDesc", lambda good: "desc", TypeError, "not str"),
        ("yDesc", lambda good: b"desc", TypeError, "not bytes"),
        ("y", lambda good: good["yDesc"], TypeError, "must be a DeviceArray .* not TensorDescriptor"),
        ("y", lambda good: np.zeros(8, np.float32), TypeError, "not ndarray; .*DeviceArray.from_numpy"),
        ("y", lambda good: DeviceArray(8, "float32", HostDevice()), ValueError, "not on an AMD GPU"),
        ("y", lambda good: good["y"].view((7,)), ValueError, "has 28 bytes, but yDesc needs 32"),
        ("y", lambda good: good["y"].view((4,), "float64"), ValueError, "holds float64, but yDesc says float32"),
        ("y", lambda good: good["y"].view((16,), numpy_dtype("bfloat16")), ValueError, "holds bfloat16"),
        ("y", lambda good: 2**64 + good["y"].pointer, OverflowError, "cannot be an address"),
        ("y", lambda good: "y", TypeError, "not str"),
        ("alpha", lambda good: "1", TypeError, "must be a number.* not str"),
        ("alpha", lambda good: good["y"], TypeError, "not DeviceArray"),
        ("alpha", lambda good: np.complex64(1j), TypeError, "not complex64"),
        ("alpha", lambda good: 2**21, ValueError, "give it as a float"),
        ("alpha", lambda good: 1e40, OverflowError, "does not fit float32"),
    ],
)
def test_a_wrong_argument_is_named(library, fill, name, value, kind, words):
    with pytest.raises(kind, match=f"miopenSetTensor: {name} .*{words}") as caught:
        library.miopenSetTensor(**fill | {name: value(fill)})
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), ctypes.ArgumentError)


def test_bytes_are_storage_for_any_type(library, fill):
    library.miopenSetTensor(**fill | {"y": fill["y"].view((32,), "uint8")})
    assert (fill["y"].numpy() == 3).all()


@pytest.mark.parametrize("name", ["handle", "activDesc", "alpha", "xDesc", "x", "beta"])
def test_a_null_pointer_that_cannot_work_is_named(library, handle, name):
    desc, x = tensor(handle)
    activation = library.create("ActivationDescriptor")
    good = {"handle": handle, "activDesc": activation, "alpha": 1, "beta": 0}
    good |= {"xDesc": desc, "x": x, "yDesc": desc, "y": x}
    for null in None, ctypes.c_void_p():
        with pytest.raises(pymiopen.BadParmError, match=f"miopenActivationForward: {name} .* null") as caught:
            library.miopenActivationForward(**good | {name: null})
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_workspace_must_have_the_size_that_is_given(library, handle):
    (desc, x), pooling = tensor(handle), library.create("PoolingDescriptor")
    with pytest.raises(ValueError, match="workSpace has 32 bytes, but workSpaceSize needs 33"):
        library.miopenPoolingForward(handle, pooling, 1, desc, x, 0, desc, x, True, workSpace=x, workSpaceSize=33)


def test_temporary_wrappers_live_through_the_call(library, handle):
    _, y = tensor(handle, "float16")
    library.miopenTransformTensor(handle, 3, *tensor(handle, "float16"), 0.5, TensorDescriptor(SHAPE, y.dtype), y)
    np.testing.assert_array_equal(y.numpy(), 3.5 * VALUES)


def test_a_wrong_count_or_keyword_is_named(library, fill):
    arguments = list(fill.values())
    with pytest.raises(TypeError, match=r"miopenSetTensor.* missing .* 'y' and 'alpha'"):
        library.miopenSetTensor(*arguments[:2])
    with pytest.raises(TypeError, match=r"miopenSetTensor.* takes 4 .* 5"):
        library.miopenSetTensor(*arguments, 0)
    with pytest.raises(TypeError, match="unexpected keyword argument 'beta'"):
        library.miopenSetTensor(**fill, beta=0)
    with pytest.raises(TypeError, match=r"takes 4 arguments \(handle, yDesc, y, alpha\), not 2"):
        library.prepare("miopenSetTensor", *arguments[:2])


def test_a_wrong_plain_value_or_output_is_named(library, handle):
    desc = TensorDescriptor(SHAPE)
    for size, kind in (2**31, OverflowError), (2.0, TypeError), ("2", TypeError), (np.ones(2, int), TypeError):
        with pytest.raises(kind, match="miopenSet4dTensorDescriptor: h "):
            library.miopenSet4dTensorDescriptor(desc, _capi.miopenFloat, 1, np.int8(1), size, ctypes.c_int(1))
    with pytest.raises(TypeError, match="enable must be a bool, not str"):
        library.miopenEnableProfiling(handle, "no")
    for output in [0], 0, ctypes.c_int():
        with pytest.raises(TypeError, match=r"numBytes must be a ctypes\.c_size_t"):
            library.miopenGetTensorNumBytes(desc, output)
    with pytest.raises(TypeError, match=r"tensorDesc .* call its close"):
        library.miopenDestroyTensorDescriptor(desc)


def test_lists_of_integers(library):
    desc = TensorDescriptor((1,))
    for function in library.miopenSetTensorDescriptor, library.miopenSetTensorDescriptorV2:
        function(desc, _capi.miopenFloat, 2, [2, 3], np.array([8, 1]))
        assert (desc.shape, desc.strides) == ((2, 3), (8, 1))
        function(desc, _capi.miopenFloat, ctypes.c_int(3), range(4, 7), None)
        assert desc.shape == (4, 5, 6)
        with pytest.raises(ValueError, match="stridesA has length 1, but nbDims is 2"):
            function(desc, _capi.miopenFloat, 2, [2, 3], [1])
        for bad in 2.5, 2**64, "3":
            with pytest.raises(ctypes.ArgumentError, match=r"dimsA .* \(at index 1\)"):
                function(desc, _capi.miopenFloat, 2, [2, bad], None)


def test_lists_of_descriptors(library, handle):
    rnn, step = RNNDescriptor("lstm", 6, 8), TensorDescriptor((4, 6))

    def size(descs):
        return library.size("miopenGetRNNInputTensorSize", handle, rnn, 3, descs)

    # The list holds the only reference to its last descriptor.
    assert size([step, ctypes.c_void_p(step.pointer), TensorDescriptor((1, 6))]) == 9 * 6 * 4
    assert size((ctypes.c_void_p * 3)(*[step.pointer] * 3)) == size([step.pointer] * 3) == 12 * 6 * 4
    with pytest.raises(TypeError, match=r"xDesc must be a list .* not TensorDescriptor"):
        size(step)
    with pytest.raises(pymiopen.BadParmError, match=r"xDesc must be a list .* not None"):
        size(None)
    # This call reads only the first descriptor, so a ctypes array of one is enough.
    assert (
        library.size("miopenGetRNNHiddenTensorSize", handle, rnn, 3, (ctypes.c_void_p * 1)(step.pointer)) == 4 * 8 * 4
    )
    with pytest.raises(TypeError, match=r"xDesc .* not RNNDescriptor \(at index 2\)"):
        size([step, step, rnn])
    with pytest.raises(ValueError, match="xDesc has length 2, but s"):
        size([step, step])
    step.close()
    with pytest.raises(pymiopen.ClosedError, match=r"xDesc is a closed TensorDescriptor \(at index 0\)"):
        size([step] * 3)


@pytest.mark.parametrize("name", ["handle", "yDesc", "y"])
def test_a_closed_wrapper_is_named(library, fill, name):
    fill["handle"] = Handle()
    fill[name].close()
    with pytest.raises(pymiopen.ClosedError, match=f"miopenSetTensor: {name} is a closed"):
        library.miopenSetTensor(**fill)


def test_a_wrapper_closed_by_another_thread_lives_until_the_call_ends(library, fill):
    claims = [weakref.ref(fill[name].claim()) for name in ("yDesc", "y")]
    alive = []

    def on_return(status):  # ctypes runs this as the last part of the call
        for name in "yDesc", "y":
            thread = threading.Thread(target=fill[name].close)
            thread.start()
            thread.join()
        alive.extend(claim() is not None for claim in claims)

    library.miopenSetTensor.restype = on_return
    library.miopenSetTensor(**fill)
    assert alive == [True, True]
    assert [claim() for claim in claims] == [None, None]


def test_a_kept_exception_keeps_no_closed_wrapper_alive(library, fill):
    claim = weakref.ref(fill["y"].claim())
    with pytest.raises(TypeError) as caught:
        library.miopenSetTensor(**fill | {"alpha": "1"})
    fill["y"].close()
    assert caught.tb
    assert claim() is None


def test_a_prepared_call_keeps_its_wrappers_alive(library, fill):
    claim = weakref.ref(fill["yDesc"].claim())
    call = library.prepare("miopenSetTensor", *fill.values())
    fill["yDesc"].close()
    assert claim() is not None
    call()
    assert (fill["y"].numpy() == 3).all()
    del call
    assert claim() is None


def test_help_shows_the_parameters(library):
    text = pydoc.render_doc(library.miopenSetTensor, renderer=pydoc.plaintext)
    assert "miopenSetTensor(handle, yDesc, y, alpha)" in text
    assert "y (void*): a DeviceArray" in text
    assert "MIOPEN_SOFTMAX_MODE_INSTANCE, MIOPEN_SOFTMAX_MODE_CHANNEL" in library.miopenSoftmaxForward_V2.__doc__
    assert list(inspect.signature(library.miopenGetVersion).parameters) == ["major", "minor", "patch"]


def test_every_factor_in_the_header_takes_a_number(library):
    factors = set()
    for name in dir(library):
        if name.startswith("miopen"):
            for line in getattr(library, name).__doc__.splitlines():
                if "void*)" in line and ("alpha" in line.lower() or "beta" in line.lower()):
                    assert ": a number" in line
                    factors.add(line.split()[0])
    assert factors >= {"alpha", "beta", "alpha1", "alpha2", "alphaDataDiff", "betaParamDiff"}


def test_a_function_still_acts_as_a_ctypes_one(library):
    function = library.miopenGetTensorNumBytes
    address = ctypes.cast(ctypes.CDLL(library.path).miopenGetTensorNumBytes, ctypes.c_void_p).value
    assert ctypes.cast(function, ctypes.c_void_p).value == address
    function.restype = ctypes.c_int
    assert function(None, ctypes.c_size_t()) == _capi.miopenStatusBadParm
    function.errcheck = lambda status, *_: -status
    assert function(None, ctypes.c_size_t()) == -_capi.miopenStatusBadParm
    function.argtypes = ctypes.c_void_p, np.ctypeslib.ndpointer(np.uint64)
    desc, size = TensorDescriptor(SHAPE), np.zeros(1, np.uint64)
    assert (function(desc.pointer, size), size[0]) == (0, 32)


def test_a_prototype_that_a_user_declares_binds(library, monkeypatch):
    prototype = _capi.Function(_capi.miopenStatus_t, ctypes.c_void_p, ctypes.POINTER(ctypes.c_size_t))
    monkeypatch.setattr(_capi, "miopenGetTensorNumBytes", prototype)
    desc = TensorDescriptor(SHAPE)
    assert library.size("miopenGetTensorNumBytes", desc.pointer) == 32
