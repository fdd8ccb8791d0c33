"""Downloads, against a server on this machine."""

import dataclasses
import hashlib
import http.server
import threading

import pytest

from algoperf.data.download import Download, fetch
from algoperf.errors import InputError
from algoperf.workload import registry
from tests.wmt.test_prepare import write_archives

CONTENT = bytes(range(256)) * 40


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, content = self.server, self.server.files.get(self.path[1:])
        start = int(self.headers["Range"][6:-1]) if server.takes_ranges else 0
        server.starts.append(start)
        if content is None or len(server.starts) > server.requests_left:
            self.send_error(404)
            return
        self.send_response(206 if server.takes_ranges else 200)
        self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.wfile.write(content[start : start + server.most_bytes])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.starts = {}, []
        server.takes_ranges, server.most_bytes, server.requests_left = True, 10**9, 99
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def offer(server, name="a.tgz", content=CONTENT):
    server.files[name] = content
    url = f"http://127.0.0.1:{server.server_port}/{name}"
    return Download(url, len(content), hashlib.sha256(content).hexdigest())


def test_a_broken_download_resumes_within_a_call_and_across_calls(server, tmp_path):
    download, server.most_bytes, server.requests_left = offer(server), 3000, 2
    with pytest.raises(InputError, match=r"a\.tgz.*404.*resume"):
        fetch(download, tmp_path)
    assert not (tmp_path / "a.tgz").exists()
    server.starts, server.requests_left = [], 99
    fetch(download, tmp_path)
    fetch(download, tmp_path)
    assert (server.starts, (tmp_path / "a.tgz").read_bytes()) == ([6000, 9000], CONTENT)


def test_a_server_may_ignore_the_range(server, tmp_path):
    server.takes_ranges = False
    (tmp_path / "a.tgz.partial").write_bytes(CONTENT[:100])
    fetch(offer(server), tmp_path)
    assert (tmp_path / "a.tgz").read_bytes() == CONTENT


def test_a_wrong_checksum_is_refused(server, tmp_path):
    download = offer(server)
    server.files["a.tgz"] = CONTENT[::-1]
    with pytest.raises(InputError, match="checksum"):
        fetch(download, tmp_path)
    assert not list(tmp_path.iterdir())
    (tmp_path / "a.tgz").write_bytes(b"the user's own")
    with pytest.raises(InputError, match="checksum"):
        fetch(download, tmp_path)
    assert (tmp_path / "a.tgz").read_bytes() == b"the user's own"


def test_prepare_downloads_and_then_prepares(server, tmp_path, cli, monkeypatch):
    archives = write_archives(tmp_path / "served").iterdir()
    downloads = tuple(offer(server, path.name, path.read_bytes()) for path in archives)
    wmt = registry.get_definition("wmt")
    local = dataclasses.replace(wmt, dataset=dataclasses.replace(wmt.dataset, downloads=downloads))
    monkeypatch.setattr(registry, "definition_for_dataset", lambda name: local)
    outcome = cli("prepare", "wmt", "--download", "--data_dir", tmp_path / "data")
    assert (outcome.code, len(server.starts)) == (0, 5)
    assert (tmp_path / "data" / "manifest.json").exists()
