"""Every operator under `vmap` against a loop, and in forward against reverse mode, from `tests/samples/`."""

import warnings
from pathlib import Path

import pytest

import rushlight
from rushlight.func import jvp, vjp, vmap
from tests.harness import about, assert_results, for_records, invoke, is_inplace
from tests.sampling import INEXACT, T
from tests.support import dtype_name, flatten, is_tensor, make_arguments, make_tensor, replace_leaves, tensors_in

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SAMPLES = 2
# The operators of everyday model code, which must batch by rule, but for the few in `LOOPED`.
CORE = set((Path(__file__).parent / "core_operators.txt").read_text().split())
LOOPED = {"linspace", "bincount", "repeat_interleave"}
# What `vmap` may say to a record whose result has a shape, or is a Python value, that depends on its values.
REFUSALS = "dynamic shape|Python value|cannot be read"


def short_name(record):
    return record.name.removeprefix("Tensor.").removeprefix("nn.functional.").strip("_")


def of_tensors(record, arguments, chosen):
    """A record's operator as a function of the tensors at the `chosen` places among its arguments."""

    def function(*given):
        replacements = dict(zip(chosen, given, strict=True))
        places = iter(range(len(tensors_in(arguments))))
        # Copies, since the operator may write to them.
        fresh = replace_leaves(arguments, lambda x: copied(replacements.get(next(places), x)) if is_tensor(x) else x)
        return tuple(tensors_in(invoke(rushlight, record, fresh)))

    def copied(tensor):
        return tensor if record.layout_dependent and not is_inplace(record.name) else tensor.clone()

    return function


def choices(places):
    """All of the places, and each alone."""
    return [places] + [[place] for place in places if len(places) > 1] if places else []


def batch_of(tensors, dim):
    """The tensors stacked, with each sample laid out as the first."""
    first = tensors[0]
    if dim:
        return rushlight.stack(tensors, dim)
    span = 1 + sum((size - 1) * step for size, step in zip(first.shape, first.stride(), strict=True))
    batch = rushlight.empty_strided((len(tensors), *first.shape), (max(span, 1), *first.stride()), dtype=first.dtype)
    return batch.copy_(rushlight.stack(tensors))


def stacked(rows):
    return [rushlight.stack(column) for column in zip(*rows, strict=True)]


def direction(like, seed):
    return make_tensor(rushlight, T(*like.shape, low=-1, high=1), dtype_name(like), seed)


def loop_or_none(function, rows):
    """The results for each sample, unless values from different draws do not suit one another."""
    try:
        return [function(*row) for row in rows]
    except (RuntimeError, IndexError, ValueError):
        return None


def check_vmap(record, call, dtype):
    arguments = make_arguments(rushlight, call, dtype)
    draws = [tensors_in(make_arguments(rushlight, call, dtype, seed=50 * sample)) for sample in range(SAMPLES)]
    everything = list(range(len(draws[0])))
    for chosen in choices(everything):
        function = of_tensors(record, arguments, chosen)
        rows = [[draw[place] for place in chosen] for draw in draws]
        if (expected := loop_or_none(function, rows)) is None:
            rows = [rows[0]] * SAMPLES
            expected = [function(*rows[0])] * SAMPLES
        for dim in (0, -1) if chosen is everything and not record.layout_dependent else (0,):
            batches = [batch_of(column, dim) for column in zip(*rows, strict=True)]
            with about(f"tensors {chosen} batched along {dim}"):
                try:
                    actual = vmap(function, dim, randomness="different" if record.random else "same")(*batches)
                except RuntimeError as error:
                    shares_destination = chosen is not everything and "that is not batched" in str(error)
                    refused = any(words in str(error) for words in REFUSALS.split("|"))
                    if shares_destination or (refused and record.data_dependent):
                        continue
                    raise
                if record.random:
                    assert [(t.shape, t.dtype) for t in actual] == [(t.shape, t.dtype) for t in stacked(expected)]
                else:
                    assert_results(record, dtype, actual, stacked(expected))


@for_records()
def test_vmap_against_a_loop(record):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call in record.calls:
            with about(call):
                check_vmap(record, call, record.usual_dtype(call))
    if short_name(record) in CORE - LOOPED:
        assert [str(warning.message) for warning in caught if "no batching rule" in str(warning.message)] == []


def differentiable(record, call, dtype):
    """The arguments of a call, and the places of those that have gradients."""
    wanted = tensors_in(make_arguments(rushlight, call, dtype, requires_grad=True))
    return make_arguments(rushlight, call, dtype), [i for i, tensor in enumerate(wanted) if tensor.requires_grad]


def only_inexact(function):
    return lambda *tensors: tuple(result for result in function(*tensors) if dtype_name(result) in INEXACT)


def dot(firsts, seconds):
    return sum((a.conj() * b).sum().real.item() for a, b in zip(firsts, seconds, strict=True))


def all_finite(tensors):
    return all(tensor.isfinite().all() for tensor in flatten(tensors))


@for_records(lambda record: record.derivatives and not record.unspecified)
def test_forward_against_reverse_mode(record):
    """For any u and t, `u . (J t)` is `(u J) . t`. Reverse mode here is the ordinary one."""
    for call, dtype in record.cases(("float64", "complex128")):
        arguments, places = differentiable(record, call, dtype)
        for chosen in choices(places):
            function = only_inexact(of_tensors(record, arguments, chosen))
            primals = tuple(tensors_in(arguments)[place] for place in chosen)
            leaves = [primal.detach().requires_grad_() for primal in primals]
            results = function(*leaves)
            followed = [i for i, result in enumerate(results) if result.requires_grad]
            if not followed:
                continue
            with about(call, dtype, f"tangents for tensors {chosen}"):
                directions = tuple(direction(primal, 100 + i) for i, primal in enumerate(primals))
                values, tangents = jvp(function, primals, directions)
                assert_results(record, dtype, values, results)
                assert [(t.shape, t.dtype) for t in tangents] == [(r.shape, r.dtype) for r in results]
                weights = [direction(results[i], 200 + i) for i in followed]
                grads = rushlight.autograd.grad([results[i] for i in followed], leaves, weights, materialize_grads=True)
                if all_finite((grads, results)) and (call.smooth or all_finite(tangents)):
                    single = any(dtype_name(t) not in ("float64", "complex128") for t in (*results, *primals))
                    forward, reverse = dot(weights, [tangents[i] for i in followed]), dot(grads, directions)
                    if short_name(record) == "embedding":  # whose gradient may be scaled or withheld on purpose
                        reverse = dot(weights, function(*directions)) if "max_norm" not in call.kwargs else reverse
                    assert forward == pytest.approx(reverse, rel=2e-2 if single else 1e-8, abs=2e-2 if single else 1e-8)


@for_records(lambda record: record.derivatives and not (record.unspecified or record.random or record.data_dependent))
def test_vmap_with_derivatives(record):
    """Derivatives inside `vmap`, and a backward pass from outside it, agree with those of each sample."""
    for call, dtype in record.cases(("float64",)):
        arguments, places = differentiable(record, call, dtype)
        draws = [tensors_in(make_arguments(rushlight, call, dtype, seed=50 * sample)) for sample in range(SAMPLES)]
        function = only_inexact(of_tensors(record, arguments, range(len(draws[0]))))
        if not places or not (outputs := loop_or_none(function, draws)) or not outputs[0]:
            continue
        weights = tuple(direction(output, 200) for output in outputs[0])
        directions = tuple(direction(draws[0][place], 100) for place in places)

        def both_ways(*tensors, function=function, places=places, weights=weights, directions=directions):
            def partly(*varied):
                replacements = dict(zip(places, varied, strict=True))
                return function(*[replacements.get(place, tensor) for place, tensor in enumerate(tensors)])

            primals = tuple(tensors[place] for place in places)
            return *vjp(partly, *primals)[1](weights), *jvp(partly, primals, directions)[1]

        with about(call):
            expected = stacked([both_ways(*draw) for draw in draws])
            batches = [batch_of(column, 0) for column in zip(*draws, strict=True)]
            assert_results(record, dtype, vmap(both_ways, randomness="same")(*batches), expected)
            leaves = [batches[place].requires_grad_() for place in places]
            results = vmap(function, randomness="same")(*batches)
            pairs = [pair for pair in zip(results, weights, strict=True) if pair[0].requires_grad]
            total = sum(((result * weight.conj()).real.sum() for result, weight in pairs), leaves[0].sum().real * 0)
            if all_finite(outputs):
                found = rushlight.autograd.grad(total, leaves, materialize_grads=True)
                assert_results(record, dtype, found, expected[: len(places)])
