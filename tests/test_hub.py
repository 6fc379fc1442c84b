"""Downloads, from a server of the test's own."""

import hashlib
import http.server
import io
import threading

import pytest

import rushlight
from rushlight import hub


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The address of a server that gives one checkpoint under any name, its hash, and the paths asked for."""
    rushlight.save({"weight": rushlight.arange(3)}, buffer := io.BytesIO())
    contents, asked = buffer.getvalue(), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(contents)))
            self.end_headers()
            self.wfile.write(contents[:100] if "cut" in self.path else contents)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", hashlib.sha256(contents).hexdigest()[:8], asked
        server.shutdown()


def test_weights_are_downloaded_once(site, tmp_path):
    address, digest, asked = site
    for _ in range(2):
        state = hub.load_state_dict_from_url(f"{address}/net-{digest}.pth?a=b", check_hash=True, weights_only=True)
        assert state["weight"].tolist() == [0, 1, 2]
    assert len(asked) == 1
    assert [path.name for path in (tmp_path / "hub" / "checkpoints").iterdir()] == [f"net-{digest}.pth"]


@pytest.mark.parametrize(
    ("name", "error"), [("net-00000000.pth", RuntimeError), ("cut.pth", ConnectionError), ("", ValueError)]
)
def test_a_failed_download_leaves_no_file(site, tmp_path, name, error):
    with pytest.raises(error):
        hub.load_state_dict_from_url(f"{site[0]}/{name}", check_hash=True, progress=False)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
