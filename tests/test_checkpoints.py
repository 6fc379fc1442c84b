"""`save` and `load`: exchange with PyTorch, damaged files, and saves that fail."""

import collections
import gzip
import io
import os
import pickle
import re
import struct
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

import rushlight
from rushlight.serialization import names
from tests.sampling import ALL
from tests.support import assert_same, pytorch

FIXTURES = Path(__file__).parent / "fixtures"
both_formats = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "older"])


def saved(value, library=rushlight, zipped=True, **options):
    stream = io.BytesIO()
    library.save(value, stream, _use_new_zipfile_serialization=zipped, **options)
    return stream.getvalue()


def loaded(data, library=rushlight, **options):
    return library.load(io.BytesIO(data), **options)


def repacked(data, change=lambda name, content: content, compression=zipfile.ZIP_STORED):
    source, stream = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name in source.namelist():
            archive.writestr(name, change(name, source.read(name)))
    return stream.getvalue()


def with_pickle(data):
    return repacked(saved(rushlight.ones(4)), lambda name, content: data if name.endswith(".pkl") else content)


def contents(lib):
    """What the fixtures hold; PyTorch 2.13 wrote them."""
    grid = lib.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    state = collections.OrderedDict(weight=lib.nn.Parameter(lib.ones(2)), count=lib.tensor(7))
    state._metadata = {"": {"version": 1}}
    labelled = lib.zeros(1)
    labelled.label = "zero"
    return {
        "grid": grid,
        "column": grid.t()[1],
        "dtypes": [lib.tensor([0, 1, 1]).to(getattr(lib, name)) for name in ALL],
        "odd": [lib.empty(2, 0), lib.tensor([1 + 2j]).conj(), lib.tensor([1 + 2j]).conj().imag],
        "state": state,
        "labelled": labelled,
        "meta": lib.empty(2, 3, device="meta"),
        "plain": [lib.Size([2]), lib.int8, lib.device("cpu"), lib.strided, {3}, b"\xff", 1j, None, "é", 2**70],
    }


def assert_is_contents(found, lib):
    expected = contents(lib)
    assert found.pop("meta").is_meta and expected.pop("meta").is_meta
    assert_same(found, expected, tolerance=0)
    assert (found["column"].stride(), found["column"].storage_offset()) == ((3,), 1)
    assert type(found["state"]["weight"]) is lib.nn.Parameter and found["state"]["weight"].requires_grad
    assert (found["state"]._metadata, found["labelled"].label) == ({"": {"version": 1}}, "zero")
    found["column"].zero_()
    assert found["grid"].tolist() == [[1, 0, 3], [4, 0, 6]]


@pytest.mark.parametrize("name, mmap", [("checkpoint.pt", False), ("checkpoint.pt", True), ("older.pth", False)])
def test_we_read_what_pytorch_wrote(name, mmap):
    before = (FIXTURES / name).read_bytes()
    assert_is_contents(rushlight.load(FIXTURES / name, mmap=mmap), rushlight)
    assert (FIXTURES / name).read_bytes() == before


@both_formats
def test_pytorch_reads_what_we_write(zipped, tmp_path):
    path = tmp_path / "ours.pt"
    rushlight.save(contents(rushlight), path, _use_new_zipfile_serialization=zipped)
    assert b"rushlight" not in path.read_bytes()
    assert_is_contents(pytorch().load(path, mmap=zipped), pytorch())


@both_formats
@pytest.mark.parametrize("protocol", [2, 5])
def test_we_read_what_we_write(zipped, protocol):
    assert_is_contents(loaded(saved(contents(rushlight), zipped=zipped, pickle_protocol=protocol)), rushlight)


@both_formats
def test_whole_modules_pass_both_ways(zipped):
    def model(lib):
        lib.manual_seed(0)
        layer = lib.nn.TransformerEncoderLayer(4, 2, 8, activation="gelu")
        return lib.nn.Sequential(lib.nn.Linear(3, 4), lib.nn.BatchNorm1d(4), lib.nn.ReLU(), layer).eval()

    for writer, reader in [(rushlight, pytorch()), (pytorch(), rushlight)]:
        twin = loaded(saved(model(writer), writer, zipped), reader, weights_only=False)
        assert type(twin) is reader.nn.Sequential
        assert_same(twin(reader.ones(2, 3)), model(writer)(writer.ones(2, 3)))


def test_layers_carry_the_names_of_pytorchs_files():
    for name, theirs in vars(pytorch().nn).items():
        if isinstance(theirs, type) and hasattr(rushlight.nn, name):
            assert names.pytorch_name(getattr(rushlight.nn, name)) == (theirs.__module__, name)
            assert names.find(theirs.__module__, name) is getattr(rushlight.nn, name)


def test_mapped_tensors_are_aligned_and_outlive_their_file(tmp_path):
    path = tmp_path / "mapped.pt"
    rushlight.save([rushlight.ones(3, dtype=rushlight.uint8), rushlight.ones(5)], path)
    tensors = rushlight.load(path, mmap=True)
    rushlight.save(0, path)
    assert [(tensor.data_ptr() % 64, tensor.sum().item()) for tensor in tensors] == [(0, 3), (0, 5)]


def test_the_64_bit_zip_extensions(monkeypatch, tmp_path):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    rushlight.save([rushlight.ones(300), rushlight.zeros(300)], path := tmp_path / "large.pt")
    for library in (rushlight, pytorch()):
        tensors = library.load(path, mmap=True)
        assert [(tensor.data_ptr() % 64, tensor.sum().item()) for tensor in tensors] == [(0, 300), (0, 0)]


@both_formats
def test_no_second_copy_is_held(zipped, tmp_path):
    weights = rushlight.ones(2**21)
    rushlight.save(weights[:0].clone(), path := tmp_path / "weights.pt")
    tracemalloc.start()
    try:
        rushlight.save(weights, path, _use_new_zipfile_serialization=zipped)
        assert rushlight.load(path).shape == weights.shape
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@both_formats
def test_streams_at_any_position_and_with_few_methods(zipped):
    class Plain:
        def __init__(self):
            inner = io.BytesIO()
            self.read, self.write, self.seek, self.tell = inner.read, inner.write, inner.seek, inner.tell

    stream = Plain()
    stream.write(b"header")
    rushlight.save(rushlight.ones(3), stream, _use_new_zipfile_serialization=zipped)
    stream.seek(6)
    assert rushlight.load(stream).tolist() == [1, 1, 1]


def test_recompressed_archives_and_those_without_checksums():
    assert_is_contents(loaded(repacked(saved(contents(rushlight)), compression=zipfile.ZIP_DEFLATED)), rushlight)
    torch = pytorch()
    torch.serialization.set_crc32_options(False)
    try:
        assert loaded(saved(torch.ones(2), torch)).tolist() == [1, 1]
    finally:
        torch.serialization.set_crc32_options(True)


def test_map_location(no_gpu):
    def from_a_gpu(name, content):
        return content.replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0")

    data, seen = repacked(saved(rushlight.ones(2)), from_a_gpu), []
    with pytest.raises(RuntimeError, match="map_location='cpu'"):
        loaded(data)
    for where in ("cpu", rushlight.device("cpu"), {"cuda:0": "cpu"}, lambda storage, at: seen.append(at) or storage):
        assert loaded(data, map_location=where).tolist() == [1, 1]
    assert seen == ["cuda:0"]
    assert loaded(data, map_location="meta").is_meta
    assert loaded(saved(rushlight.ones(2), zipped=False), map_location="meta").is_meta


@both_formats
def test_every_truncation_is_reported(zipped):
    data = saved({"w": rushlight.ones(20)}, zipped=zipped)
    for length in range(24, len(data), 7):
        with pytest.raises(RuntimeError, match="truncated or damaged"):
            loaded(data[:length])


def test_any_changed_byte_is_noticed_or_harmless():
    data = saved({"w": rushlight.tensor([1.0, 2.0])})
    for position in range(len(data)):
        changed = bytearray(data)
        changed[position] ^= 0x41
        try:
            found = loaded(changed)
        except RuntimeError:
            continue
        assert found["w"].tolist() == [1, 2], position


def test_damage_to_the_older_format_raises_only_the_documented_errors():
    data, refused = saved({"w": rushlight.ones(2)}, zipped=False), 0
    for position in range(len(data)):
        changed = bytearray(data)
        changed[position] ^= 0x41
        try:
            loaded(changed)
        except (RuntimeError, pickle.UnpicklingError):
            refused += 1
    assert refused > len(data) / 2


def test_geometry_and_lengths_are_checked_against_the_storage():
    good = zipfile.ZipFile(io.BytesIO(saved(rushlight.ones(4)))).read("archive/data.pkl")
    for old, new in [(b"QK\0", b"QK\1"), (b"K\4\x85", b"K\5\x85"), (b"K\1\x85", b"K\2\x85"), (b"K\4t", b"K\5t")]:
        assert old in good
        with pytest.raises(RuntimeError):
            loaded(with_pickle(good.replace(old, new)))


def written_by(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def tar(stream):
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("sys_info"))


def torchscript(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("model/data.pkl", b"")
        archive.writestr("model/constants.pkl", b"")


@pytest.mark.parametrize(
    "kind, data",
    {
        "HTML": b"\n<!DOCTYPE html><title>404</title>",
        "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
        "safetensors": struct.pack("<Q", 60) + b'{"w":{}}',
        "TorchScript": written_by(torchscript),
        "NumPy array": written_by(lambda stream: np.save(stream, np.ones(2))),
        "NumPy archive": written_by(lambda stream: np.savez(stream, np.ones(2))),
        "tar archive": written_by(tar),
        "compressed": gzip.compress(b"x"),
        "plain pickle": pickle.dumps([1]),
        "text": b"Entry not found",
        "empty": b"",
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file_are_named(kind, data):
    with pytest.raises((RuntimeError, EOFError), match=kind):
        loaded(data)


class Settings:
    def __init__(self):
        self.depth = 3


@both_formats
def test_classes_load_only_while_allowed(zipped):
    data = saved(Settings(), zipped=zipped)
    with rushlight.serialization.safe_globals([Settings]):
        assert loaded(data).depth == 3
    with pytest.raises(pickle.UnpicklingError, match="Settings"):
        loaded(data)
    assert loaded(data, weights_only=False).depth == loaded(data, pickle_module=pickle).depth == 3


@pytest.mark.parametrize(
    "complaint, program",
    [
        ("names posix.getcwd", b"cposix\ngetcwd\n)R."),
        ("names torch.load", b"ctorch\nload\n."),
        ("torch.quint4x2, which rushlight does not have", b"ctorch\nquint4x2\n."),
        ("opcode", b"(iposix\ngetcwd\n."),
        ("calls a", b"ctorch\nTensor\nK\x09\x85R."),
        ("calls bytearray", b"c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R."),
        ("calls encode", b"c_codecs\nencode\nVa\nVrot13\n\x86R."),
        ("sets the state", b"ctorch\nTensor\nN}Vadd\nNs\x86b."),
        ("sets the state", b"ccollections\nOrderedDict\n)R}Vitems\nNsb."),
        ("adds items", b"K\x01K\x01a."),
        ("nests tuples", b")" + b"\x85" * 2000 + b"."),
        ("parts of a tensor", b"ctorch._tensor\n_rebuild_from_type_v2\n(ctorch\nTensor\nctorch\nTensor\n)NtR."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_default_loader_refuses(complaint, program):
    with pytest.raises(pickle.UnpicklingError, match=re.escape(complaint)):
        loaded(with_pickle(program))


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_save_that_fails_midway_leaves_only_the_earlier_file(error, tmp_path, monkeypatch):
    rushlight.save(1, path := tmp_path / "model.pt")

    def fail(typed):
        raise error

    monkeypatch.setattr("rushlight.serialization.archive.bytes_of", fail)
    with pytest.raises(error):
        rushlight.save(rushlight.ones(3), path)
    assert rushlight.load(path) == 1 and list(tmp_path.iterdir()) == [path]


def test_links_permissions_and_pipes_are_kept(tmp_path):
    target, link, pipe = tmp_path / "3.pt", tmp_path / "latest.pt", tmp_path / "pipe"
    rushlight.save(1, target)
    target.chmod(0o640)
    link.symlink_to(target.name)
    rushlight.save(2, link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640 and rushlight.load(target) == 2
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        rushlight.save(3, pipe)
        assert loaded(reader.read()) == 3 and pipe.is_fifo()


def test_mistaken_arguments(tmp_path):
    ones = rushlight.ones(2)
    for error, message, call in [
        (RuntimeError, "does not exist", lambda: rushlight.save(1, tmp_path / "none" / "a.pt")),
        (RuntimeError, "one storage", lambda: saved([ones, ones.view(rushlight.int32)])),
        (AttributeError, "path", lambda: rushlight.save("a.pt", ones)),
        (TypeError, "binary", lambda: rushlight.load(io.StringIO())),
        (FileNotFoundError, "a.pt", lambda: rushlight.load(tmp_path / "a.pt")),
        (TypeError, "map_location", lambda: loaded(saved(1), map_location=0.5)),
        (ValueError, "needs a path", lambda: loaded(saved(1), mmap=True)),
        (RuntimeError, "cannot be mapped", lambda: rushlight.load(FIXTURES / "older.pth", mmap=True)),
        (RuntimeError, "pickle_module", lambda: loaded(saved(1), weights_only=True, pickle_module=pickle)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_the_version_crosses_over():
    from rushlight.torch_version import TorchVersion

    ours = loaded(saved({"version": pytorch().__version__}, pytorch()))["version"]
    assert type(ours) is TorchVersion and ours > "2.8"
    theirs = loaded(saved(TorchVersion("2.13.0")), pytorch(), weights_only=False)
    assert type(theirs) is type(pytorch().__version__) and theirs == "2.13.0"


def test_named_results_from_pytorch():
    result = loaded(saved(pytorch().tensor([1.0, 3.0]).max(0), pytorch()), weights_only=False)
    assert (result.values.item(), result.indices.item()) == (3, 1)


def test_default_restore_location():
    restore, data = rushlight.serialization.default_restore_location, saved(rushlight.ones(2))
    assert loaded(data, map_location=lambda storage, _: restore(storage, "cpu")).tolist() == [1, 1]
    assert loaded(data, map_location=lambda storage, _: restore(storage, "meta")).is_meta
