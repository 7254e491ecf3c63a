import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from datamodules.errors import InputError
from datamodules.events.download import Archive, fetch

CONTENT = np.random.default_rng(0).bytes(50_000)


@pytest.fixture
def server():
    """Serves one archive on loopback, answering each request as the next of ``moods`` says."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        member = tarfile.TarInfo("set/clip.npy")
        member.size = len(CONTENT)
        tar.addfile(member, io.BytesIO(CONTENT))
    packed = buffer.getvalue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mood = mock.moods.pop(0)
            first = int(self.headers.get("Range", "bytes=0-")[6:-1])
            mock.starts.append(first)
            first = 0 if mood == "no ranges" else first
            body = {"accepted": b"", "wrong": b"<html>log in</html>"}.get(mood, packed[first:])
            self.send_response(202 if mood == "accepted" else 206 if first else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:20_000] if mood == "drops" else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.starts = []
        mock.archive = Archive(
            "set", f"http://127.0.0.1:{mock.server_port}/set", hashlib.md5(packed).hexdigest()
        )
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        yield mock
        mock.shutdown()


@pytest.mark.parametrize(
    ("moods", "starts"),
    [
        (["fine"], [0]),
        (["drops", "drops", "fine"], [0, 20_000, 40_000]),
        (["drops", "no ranges"], [0, 20_000]),
    ],
)
def test_download_resumes_and_is_not_repeated(moods, starts, server, tmp_path):
    server.moods = list(moods)
    fetch(server.archive, tmp_path)
    (tmp_path / "set.tar.gz").unlink()
    fetch(server.archive, tmp_path)
    assert (tmp_path / "set" / "clip.npy").read_bytes() == CONTENT
    assert server.starts == starts


@pytest.mark.parametrize(("mood", "cause"), [("accepted", "HTTP 202"), ("wrong", "checksum")])
def test_a_bad_download_is_not_kept(mood, cause, server, tmp_path):
    server.moods = [mood] * 9
    with pytest.raises(InputError, match=f"{cause}.*set.tar.gz"):
        fetch(server.archive, tmp_path)
    assert not list(tmp_path.glob("set*"))


def test_an_empty_archive_left_by_another_tool_is_named(server, tmp_path):
    (tmp_path / "set.tar.gz").touch()
    with pytest.raises(InputError, match=r"set\.tar\.gz is incomplete"):
        fetch(server.archive, tmp_path)
