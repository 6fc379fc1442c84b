"""Every operator against PyTorch, from the records in `tests/samples/`."""

import functools

import pytest
import torch

import rushlight
from tests.harness import (
    about,
    assert_outcomes,
    assert_results,
    for_records,
    invoke,
    is_inplace,
    lookup,
    outcome,
    significant_strides,
)
from tests.sampling import T
from tests.support import (
    builtin_type,
    dtype_name,
    flatten,
    is_tensor,
    make_arguments,
    make_tensor,
    raises_like_pytorch,
    tensors_in,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The samples are tiny, and PyTorch's threads would only wait for one another.
torch.set_num_threads(1)

# One dtype of each kind is enough for what one wrapper does for all operators.
FORM_DTYPES = ("bool", "int64", "float32", "complex64")


def aliasing(results, arguments):
    """For each result, the arguments whose memory it shares, and where in it the result starts."""
    inputs = [tensor.untyped_storage().data_ptr() for tensor in tensors_in(arguments)]
    return [
        [(at, out.storage_offset()) for at, start in enumerate(inputs) if start == out.untyped_storage().data_ptr()]
        for out in tensors_in(results)
        if out.numel()
    ]


def field_names(results):
    return getattr(type(results), "__match_args__", ())


def is_plain_function(record):
    return "." not in record.name and not record.run and not is_inplace(record.name)


def accepts(function, args, kwargs):
    """Whether a form of PyTorch's has a signature for these arguments."""
    try:
        function(*args, **kwargs)
    except TypeError:
        return False
    except Exception:
        return True
    return True


@for_records()
def test_results(record):
    cases = list(record.cases())
    assert cases, "the record has no call in any dtype"
    for call, dtype in cases:
        with about(call, dtype):
            their_arguments = make_arguments(torch, call, dtype)
            with about("PyTorch"):
                theirs = invoke(torch, record, their_arguments)
            our_arguments = make_arguments(rushlight, call, dtype)
            ours = invoke(rushlight, record, our_arguments)
            assert_results(record, dtype, ours, theirs)
            assert field_names(ours) == field_names(theirs)
            if dtype not in FORM_DTYPES and dtype != record.usual_dtype(call):
                continue
            assert aliasing(ours, our_arguments) == aliasing(theirs, their_arguments)
            if record.same_strides:
                for mine, reference in zip(tensors_in(ours), tensors_in(theirs), strict=True):
                    assert significant_strides(mine) == significant_strides(reference)
            if not record.unspecified:
                with about("the arguments after the call"):
                    assert_results(record, dtype, tensors_in(our_arguments), tensors_in(their_arguments))


@for_records(lambda record: record.derivatives)
def test_gradients(record):
    for call, dtype in record.cases(("float32", "float64", "complex128")):
        with about(call, dtype):
            with about("PyTorch"):
                theirs = outcome(torch, record, call, dtype, backward=True)
            ours = outcome(rushlight, record, call, dtype, backward=True)
            assert [t.requires_grad for t in tensors_in(ours[0])] == [t.requires_grad for t in tensors_in(theirs[0])]
            assert_outcomes(record, dtype, ours, theirs)


@for_records(lambda record: record.raises)
def test_errors(record):
    for call in record.raises:
        dtype = record.usual_dtype(call)
        with about(call, dtype):
            raises_like_pytorch(
                lambda library, arguments: invoke(library, record, arguments), (call.args, call.kwargs), dtype=dtype
            )


@for_records(lambda record: is_plain_function(record) and callable(getattr(torch.Tensor, record.name, None)))
def test_method(record):
    for call in record.calls:
        dtype = record.usual_dtype(call)
        name = f"Tensor.{record.name}"
        if not call.args or not isinstance(call.args[0], T):
            continue
        if accepts(lookup(torch, name), *make_arguments(torch, call, dtype)):
            with about(call, dtype):
                ours, theirs = (
                    outcome(lib, record, call, dtype, function=lookup(lib, name)) for lib in (rushlight, torch)
                )
                assert_outcomes(record, dtype, ours, theirs)


def inplace_name(record):
    """The name of PyTorch's in-place form, if it has one."""
    package, _, last = record.name.rpartition(".")
    if record.run or last.endswith("_"):
        return None
    if package == "nn.functional":
        return f"{record.name}_" if hasattr(torch.nn.functional, f"{last}_") else None
    return f"Tensor.{last}_" if package in ("", "Tensor") and hasattr(torch.Tensor, f"{last}_") else None


def in_place(library, name, first, /, *args, **kwargs):
    """Apply an in-place form to a copy of `first`, so that it may require a gradient."""
    target = first.clone()
    version = target._version
    assert lookup(library, name)(target, *args, **kwargs) is target
    assert library is torch or not target.numel() or target._version > version
    return target


@for_records(inplace_name)
def test_inplace(record):
    name = inplace_name(record)
    ours, theirs = (functools.partial(in_place, library, name) for library in (rushlight, torch))
    for call, dtype in record.cases(FORM_DTYPES):
        if not call.args or not isinstance(call.args[0], T):
            continue
        with about(call, dtype):
            try:
                expected = outcome(torch, record, call, dtype, function=theirs)
            except TypeError:
                continue
            except RuntimeError as error:
                with pytest.raises(builtin_type(error)):
                    outcome(rushlight, record, call, dtype, function=ours)
                continue
            assert_outcomes(record, dtype, outcome(rushlight, record, call, dtype, function=ours), expected)
            if record.derivatives and dtype == "float32":
                try:
                    expected = outcome(torch, record, call, dtype, function=theirs, backward=True)
                except RuntimeError:
                    continue  # PyTorch has overwritten what its derivative needs.
                actual = outcome(rushlight, record, call, dtype, function=ours, backward=True)
                assert_outcomes(record, dtype, actual, expected)


def into(library, record, call, dtype, like, layout):
    """Call with `out=` tensors that are empty, or strided and of the right shape, and return them."""
    shapes = [tuple(tensor.shape) if layout == "strided" else (0,) for tensor in flatten(like)]
    outs = [
        make_tensor(library, T(*shape), dtype_name(t), 0, layout)
        for shape, t in zip(shapes, flatten(like), strict=True)
    ]
    args, kwargs = make_arguments(library, call, dtype)
    returned = invoke(library, record, (args, {**kwargs, "out": outs[0] if is_tensor(like) else tuple(outs)}))
    assert library is torch or returned is None or all(a is b for a, b in zip(flatten(returned), outs, strict=True))
    return outs


@for_records(lambda record: not record.run and not record.name.startswith("Tensor.") and not is_inplace(record.name))
def test_out(record):
    for call in record.calls:
        dtype = record.usual_dtype(call)
        with about(call, dtype):
            expected, _ = outcome(torch, record, call, dtype)
            if not flatten(expected) or not all(map(is_tensor, flatten(expected))):
                continue
            try:
                into(torch, record, call, dtype, expected, "plain")
            except (TypeError, RuntimeError):
                continue  # PyTorch has no `out=` for this call.
            for layout in ("plain",) if record.random else ("plain", "strided"):
                with about(f"a {layout} destination"):
                    assert_results(record, dtype, into(rushlight, record, call, dtype, expected, layout), expected)
