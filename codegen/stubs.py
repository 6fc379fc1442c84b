from __future__ import annotations


def stub_files(package):
    return {"py.typed": ""}
