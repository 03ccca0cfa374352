"""Scenes over HTTP, from a loopback server that sometimes fails."""

import multiprocessing
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import BOXES, assert_same, exact, on_map, painted, run_process, save

import mrff_geo
from mrff_geo.errors import SceneError

SECRET = "hunter2secret"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server = self.server
        path = server.folder / self.path.partition("?")[0].rpartition("/")[2]
        server.requests += 1
        if not path.is_file() or (server.signed.value and SECRET not in self.path):
            return self.send_error(404)
        content = path.read_bytes()
        span = re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        start, end = (
            (int(span[1]), min(int(span[2]) + 1, len(content))) if span else (0, len(content))
        )
        if span and start > server.broken_after.value:
            return self.send_error(403)
        if span and server.requests % 4 == 0:
            return self.send_error(503)
        self.send_response(206 if span else 200)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", end - start)
        if span:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{len(content)}")
        self.end_headers()
        if self.command == "GET":
            server.sent.value += end - start
            self.wfile.write(content[start:end])

    do_HEAD = do_GET


@pytest.fixture
def server(tmp_path):
    """In a process of its own, since GDAL holds Python's lock during some requests."""
    save(tmp_path / "scene.tif", painted(BOXES, (2400, 2400)), tiled=True)
    forking = multiprocessing.get_context("fork")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.requests = tmp_path, 0
        server.sent, server.signed, server.broken_after = (
            forking.Value("q", x) for x in (0, 1, 2**60)
        )
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}/scene.tif?Signature={SECRET}&Expires=1"
        process = forking.Process(target=server.serve_forever, daemon=True)
        process.start()
        yield server
        process.kill()


def test_only_the_area_is_fetched_and_failures_are_retried(server):
    found = mrff_geo.detect(server.url, model=exact(), aoi=on_map(BOXES[0]).buffer(20))
    assert_same(found.geometry, on_map(BOXES[:1]), 0.005)
    assert server.sent.value < (server.folder / "scene.tif").stat().st_size / 3


def test_s3(server, monkeypatch):
    server.signed.value = False
    for name, value in {
        "AWS_S3_ENDPOINT": server.host,
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
    }.items():
        monkeypatch.setenv(name, value)
    assert_same(
        mrff_geo.detect("s3://bucket/scene.tif", model=exact()).geometry, on_map(BOXES), 0.005
    )


def test_a_signature_reaches_no_file_or_message(server, tmp_path):
    (tmp_path / "list.txt").write_text(f"{server.url}\n{server.url.replace('scene', 'gone')}\n")
    result = run_process(
        "survey", "list.txt", "-o", "out/a.gpkg", "--json", "--stride", 600, cwd=tmp_path
    )
    assert result.returncode == 3
    assert "gone.tif" in result.stderr
    assert SECRET not in result.stdout + result.stderr
    assert [SECRET.encode() in file.read_bytes() for file in (tmp_path / "out").iterdir()] == [
        False,
        False,
    ]


def test_a_block_that_cannot_be_fetched_is_an_error(server, caplog):
    caplog.set_level("INFO")
    server.broken_after.value = 2_000_000
    with pytest.raises(SceneError, match=r"Cannot read scene\.tif") as error:
        mrff_geo.detect(server.url, model=exact())
    assert SECRET not in str(error.value) + caplog.text
