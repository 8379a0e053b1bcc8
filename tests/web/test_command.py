"""`trainers.web` and its server, without a browser."""

import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.web.conftest import ROOT, STORED
from trainers import api
from trainers.website import litert, server


def get(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type"), response.read()


def test_the_pinned_version_is_the_tested_one():
    tested = json.loads((ROOT / "package.json").read_text())["devDependencies"]
    assert {tested[name] for name in litert.FILES} == {litert.VERSION}
    assert litert.INSTALL in (ROOT / "docs/web.md").read_text("utf-8")


def test_serving_a_run_until_ctrl_c(colour_file, tmp_path):
    (run := tmp_path / "<b>run").mkdir()
    shutil.copy(colour_file, run / "model.tflite")
    line = [sys.executable, "-m", "trainers.web", f"--model={run}", "--serve", "--port=0"]
    with subprocess.Popen(
        line,
        cwd=ROOT,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            found = (re.search(r"http://127.0.0.1:(\d+)/", text) for text in process.stdout)
            status, _, page = get(int(next(filter(None, found))[1]), "/")
        finally:
            process.send_signal(signal.SIGINT)
        assert str(run / "site") in process.stdout.read()
    assert (process.returncode, status) == (0, 200)
    assert b"&lt;b&gt;run" in page


def test_the_server_gives_the_folder_and_nothing_else(serve, tmp_path):
    for name in ("private.txt", "site/a.wasm", "site/check/0.png", "site/.git/config"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "site/link.txt").symlink_to(tmp_path / "private.txt")
    (tmp_path / "site/index.html").symlink_to(tmp_path / "private.txt")
    port = serve(tmp_path / "site")
    assert get(port, "/a.wasm?v=1") == (200, "application/wasm", b"site/a.wasm")
    for path in ("/", "/../private.txt", "/%2e%2e/private.txt", "/link.txt", "/.git/config"):
        assert get(port, path)[0] == 404, path
    assert get(port, "/check/")[0] == get(port, "/%00")[0] == 404


def test_a_path_that_the_system_refuses_is_not_found(serve, tmp_path):
    (tmp_path / "file").write_text("text")
    (tmp_path / "folder").mkdir()
    os.mkfifo(tmp_path / "pipe")
    links = {"loop": "loop", "folder/index.html": "index.html", "dangling": "nowhere"}
    # More links in a row than Python can recurse through.
    links |= {f"chain{n}": f"chain{n - 1}" if n else "file" for n in range(1100)}
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    port = serve(tmp_path)
    refused = ["loop", "loop/file", "folder/", "dangling", "chain1099", "file/below", "pipe"]
    for path in [*refused, "n" * 300, "n/" * 3000, "%ed%a0%80", "%ff"]:
        assert get(port, f"/{path}")[0] == 404, path
    assert get(port, "/chain3")[2] == b"text"


def test_the_qr_code_holds_the_address_on_the_likeliest_network(monkeypatch):
    cards = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "off": "192.168.0.2", "wifi": "10.1.2.3"}
    addresses = {n: [SimpleNamespace(family=socket.AF_INET, address=a)] for n, a in cards.items()}
    states = {name: SimpleNamespace(isup=name != "off") for name in cards}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: addresses)
    monkeypatch.setattr("psutil.net_if_stats", lambda: states)
    text = server.directions("0.0.0.0", 8000)
    lines = [line for line in text.splitlines() if "█" in line or "▀" in line]
    light = np.array([[c in half for c in line] for line in lines for half in ("█▀", "█▄")])
    picture = np.kron(light, np.full((8, 8), 255)).astype(np.uint8)
    assert cv2.QRCodeDetector().detectAndDecode(picture)[0] == "http://10.1.2.3:8000/"
    assert "172.17.0.1" in text
    assert "█" not in server.directions("127.0.0.1", 8000)


def test_photos_are_announced_lose_their_exif_and_leave_with_the_next_site(
    command, colour_file, runtime, tmp_path
):
    (photos := tmp_path / "photos").mkdir()
    (exif := Image.Exif())[0x010E] = "my home"
    Image.new("RGB", (900, 600), "red").save(photos / "a.jpg", exif=exif)
    (photos / "broken.jpg").write_text("not a photo")
    site = tmp_path / "site"
    flags = [f"--model={colour_file}", f"--output_dir={site}", "--json"]

    first = command("web", *flags, f"--runtime={runtime.parents[2]}").json
    assert first["offline"]
    assert not first["warnings"]
    (site / "CNAME").write_text("the user's own")
    assert "anyone who can open" in command("web", *flags, f"--data={photos}").json["warnings"][0]
    (copy,) = site.glob("check/*")
    assert Image.open(copy).size == (400, 267)
    assert b"my home" not in copy.read_bytes()
    assert not list(site.rglob("*.wasm"))
    command("web", *flags)
    assert Image.open(copy).size == (400, 300)
    assert (site / "CNAME").exists()


def test_photos_in_memory_serve_the_device_check(colour_file, tmp_path):
    images = np.uint8([np.full((9, 12, 3), grey) for grey in (10, 200)])
    api.web(colour_file, data=(images, ["dark", "light"]), output_dir=tmp_path)
    assert [Image.open(path).size for path in tmp_path.glob("check/*")] == [(12, 9)] * 2


def test_a_detector_takes_photos_from_a_coco_file(command, tmp_path):
    flags = [f"--model={STORED / 'v1-detector'}", f"--data={STORED / 'shapes/val.json'}"]
    assert command("web", *flags, f"--output_dir={tmp_path}").status == 0
    answers = json.loads((tmp_path / "known-answers.json").read_text())["answers"]
    assert all(len(answer["findings"][0]["box"]) == 4 for answer in answers)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model=missing", "does not exist"),
        ("--model=notes.txt", "is not a TFLite file"),
        ("--model=cut.tflite", "damaged"),
        ("--model=foreign.tflite", "was not exported by nin-keras"),
        ("--model=good.tflite --output_dir=.", "has other files"),
        ("--model=good.tflite --output_dir=notes.txt", "not a writable folder"),
        ("--model=good.tflite --port=8000", "Add --serve"),
        ("--model=good.tflite --runtime=nowhere", "npm install"),
        ("--model=good.tflite --runtime=old", "has @litertjs/core 0.2.1"),
        ("--model=good.tflite --data=nowhere", "nowhere"),
        ("--model=good.tflite --data=nowhere.jpg", "no photo that can be read"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(
    flags, message, command, colour_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    content = colour_file.read_bytes()
    bare = content[: zipfile.ZipFile(io.BytesIO(content)).infolist()[0].header_offset]
    (tmp_path / "old").mkdir()
    for name, file in {
        "good.tflite": content,
        "cut.tflite": content[:-40],
        "foreign.tflite": bare.replace(b"Exported by", b"Imported by"),
        "notes.txt": b"notes",
        "old/package.json": b'{"name": "@litertjs/core", "version": "0.2.1"}',
    }.items():
        (tmp_path / name).write_bytes(file)
    before = set(tmp_path.rglob("*"))
    outcome = command("web", *flags.split())
    assert outcome.status == 2
    assert message in outcome.stderr
    assert set(tmp_path.rglob("*")) == before


def test_a_port_in_use_is_named(command, colour_file, serve, tmp_path):
    flags = [f"--model={colour_file}", f"--output_dir={tmp_path}", f"--port={serve(tmp_path)}"]
    outcome = command("web", *flags, "--serve")
    assert outcome.status == 2
    assert "--port=0 finds one" in outcome.stderr
