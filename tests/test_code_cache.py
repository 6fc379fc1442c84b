"""The disk cache of compiled code."""

import os

import pytest

from rushlight.toolchain.code_cache import cached


def never():
    raise AssertionError("the entry should have been found")


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-1], lambda old: b"X" + old[1:]])
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    path, code = cached("entry.bin", 1, lambda: b"first", tmp_path)
    assert (path, code) == cached("entry.bin", 1, never, tmp_path) == (path, b"first")
    path.write_bytes(damage(path.read_bytes()))
    assert cached("entry.bin", 1, lambda: b"second", tmp_path) == (path, b"second")
    assert cached("entry.bin", 1, never, tmp_path) == (path, b"second")


def test_the_entries_unused_for_longest_are_dropped(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_MB", "0.25")
    paths = [cached("entry.bin", key, lambda: bytes(100_000), tmp_path)[0] for key in range(2)]
    abandoned = paths[0].with_name("work")
    abandoned.mkdir()
    for path in (*paths, abandoned):
        os.utime(path, (1, 1))
    cached("entry.bin", 0, never, tmp_path)
    newest, _ = cached("entry.bin", 2, lambda: bytes(100_000), tmp_path)
    assert set(newest.parent.iterdir()) == {paths[0], newest}
