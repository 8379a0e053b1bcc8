"""`weights="imagenet"` against a server that the test runs on this machine."""

import hashlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from nin_keras import GoogLeNet, InputError, progress
from nin_keras.models.backbones.googlenet import BVLC
from nin_keras.resizing import ResizeRule
from nin_keras.weights import download

CONTENT = bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(self.server.length or len(self.server.content)))
        self.end_headers()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.content, server.length = 0, 200, CONTENT, None
        url = f"http://127.0.0.1:{server.server_port}/bvlc_googlenet.caffemodel"
        monkeypatch.setitem(vars(BVLC.file), "url", url)
        monkeypatch.setitem(vars(BVLC.file), "sha1", hashlib.sha1(CONTENT).hexdigest())
        monkeypatch.setenv("NIN_KERAS_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def cached(tmp_path):
    return tmp_path / "weights" / "bvlc_googlenet.caffemodel"


def test_the_model_knows_its_classes(server, headless_blobs, encode, monkeypatch):
    server.content = encode(headless_blobs, "v1")
    monkeypatch.setitem(vars(BVLC.file), "sha1", hashlib.sha1(server.content).hexdigest())
    model = GoogLeNet(weights="imagenet")
    assert model.count_params() == 6_998_552
    assert model.resize_rule == ResizeRule(224, 224, 0.875)
    assert (model.labels.ids[0], model.labels.names[0]) == ("n01440764", "tench")
    assert list(model.labels.ids) == sorted(set(model.labels.ids))


def test_it_is_fetched_once_with_progress(server, cached, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LOG_LINES", 0)
    with ThreadPoolExecutor() as workers:
        paths = list(workers.map(lambda _: BVLC.path(), range(4)))
    assert {*paths, BVLC.path()} == {cached}
    assert cached.read_bytes() == CONTENT
    assert server.requests == 1
    assert re.search(r"bvlc_googlenet\.caffemodel: .*/256k", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"content": CONTENT[::-1]}, "another file"),
        ({"content": CONTENT[:1000], "length": len(CONTENT)}, "cut short"),
        ({"content": b"", "status": 404}, "404"),
    ],
)
def test_a_bad_download_leaves_nothing_and_can_be_repeated(fault, cause, server, cached):
    vars(server).update(fault)
    with pytest.raises(InputError, match=cause):
        GoogLeNet(weights="imagenet")
    assert not list(cached.parent.glob("*.caffemodel"))
    server.status, server.content = 200, CONTENT
    assert BVLC.path().read_bytes() == CONTENT


def test_an_endless_answer_is_cut_off(monkeypatch):
    monkeypatch.setattr(download, "MOST_BYTES", len(CONTENT) - 1)
    with pytest.raises(InputError, match="sent more than"):
        BVLC.path()


def test_offline_it_says_what_to_fetch_and_where_to_put_it(server, cached):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError) as refusal:
        GoogLeNet(weights="imagenet")
    assert all(fact in str(refusal.value) for fact in (BVLC.file.url, BVLC.file.sha1, str(cached)))
    cached.write_bytes(CONTENT)
    assert BVLC.path() == cached


def test_a_damaged_copy_is_refused_and_kept(cached):
    cached.parent.mkdir()
    cached.write_bytes(b"mine")
    with pytest.raises(InputError, match=r"damaged.*Delete it"):
        GoogLeNet(weights="imagenet")
    assert cached.read_bytes() == b"mine"


def test_a_wrong_argument_is_refused_before_any_download(server):
    with pytest.raises(InputError, match="batch_norm"):
        GoogLeNet(weights="imagenet", batch_norm=True)
    assert server.requests == 0
