"""Files of operators are read at first use."""

import subprocess
import sys
import textwrap


def run(program):
    result = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_file_is_read_when_one_of_its_operators_is_called_or_described():
    run("""
        import inspect, sys
        import rushlight
        read = lambda name: f"rushlight.operators.{name}" in sys.modules
        sort, fft = rushlight.Tensor.sort, rushlight.fft.fft
        assert not read("sorting") and not read("fourier") and not read("scans") and "numpy" not in sys.modules
        assert not {f"rushlight.tensors.{name[:-3]}" for name in rushlight.tensors._LOADED_ON_USE} & sys.modules.keys()
        assert sort(rushlight.tensor([2, 1])).values.tolist() == [1, 2] and read("sorting")
        assert sort is rushlight.Tensor.sort
        assert "norm" in inspect.signature(fft).parameters and read("fourier")
        assert "dim" in rushlight.cumsum.__doc__ and read("scans")
    """)


def test_threads_may_make_the_first_calls_at_once():
    run("""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import rushlight
        sys.setswitchinterval(1e-6)
        x = rushlight.tensor([[3.0, 1.0]])
        def first_calls(_):
            return x.max(1).indices.item(), x.max().item(), x.median().item(), x.cumsum(1).tolist()
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(first_calls, range(8))) == [(0, 3, 1, [[3, 4]])] * 8
        assert len(rushlight.Tensor.max._overloads) == len(set(rushlight.Tensor.max._overloads))
    """)


def test_a_first_call_may_be_overtaken_by_another_threads():
    run("""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import rushlight
        x, overtaken = rushlight.tensor([2.0, 1.0]), []
        def overtake(frame, event, _):
            if event == "call" and frame.f_code.co_name == "declare_overloads" and not overtaken:
                overtaken.append(ThreadPoolExecutor(1).submit(x.sort).result())
        sys.setprofile(overtake)
        assert x.sort().values.tolist() == overtaken[0].values.tolist() == [1, 2]
    """)


def test_numpy_may_be_half_imported_by_another_thread():
    run("""
        import fractions, sys, types
        import rushlight
        sys.modules["numpy"] = types.ModuleType("numpy")
        assert rushlight.as_tensor([1.0, 2.0]).tolist() == [1, 2]
        assert rushlight.ones(1).__add__(fractions.Fraction(1, 2)) is NotImplemented
    """)


def test_threads_may_load_one_package_by_different_names():
    run("""
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        import rushlight
        sys.setswitchinterval(1e-5)
        x, together = rushlight.ones(2), threading.Barrier(6)
        uses = [
            lambda: x.to_sparse().sum(),
            lambda: (rushlight.sparse_coo_tensor([[0]], [1.0], (2,)) * 2).sum(),
            lambda: rushlight.ops.aten.sum(x),
        ]
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(lambda use: (together.wait(), use().item())[1], uses * 2)) == [2] * 6
    """)


def test_an_interrupted_first_call_can_be_made_again():
    run("""
        import rushlight
        from rushlight.declare import decorators
        publish, seen = decorators.publish, []
        def interrupt_once(declaration):
            seen.append(declaration)
            if len(seen) == 3:
                raise KeyboardInterrupt
            return publish(declaration)
        x = rushlight.tensor([2.0, 1.0])
        decorators.publish = interrupt_once
        try:
            x.sort()
        except KeyboardInterrupt:
            assert x.sort().values.tolist() == [1, 2]
        else:
            raise AssertionError("nothing was interrupted")
    """)


def test_a_star_import_has_the_names_that_load_on_first_use_and_no_modules():
    names = {}
    exec("from rushlight import *", names)
    assert {"save", "manual_seed", "autocast", "add"} <= names.keys()
    assert not {"tensors", "operators", "submodule_loader"} & names.keys()
