"""Small models, their sites, and real Chromium. `make web` installs what these need."""

import io
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from nin_keras import Classifier
from nin_keras.labels import Labels
from tflite.converter import convert
from trainers import api
from trainers.website.server import open_server

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests/contract/stored"
RUNTIME = ROOT / "node_modules/@litertjs/core"
MARKUP = '<img src=x onerror="document.title=1">'
# The third is a real class. Only the last means "none of these".
NAMES = ("rouge é", MARKUP, "unknown", "other")
RED, GREEN, BLUE, GREY = (220, 30, 30), (30, 220, 30), (30, 30, 220), (120, 120, 120)
# phone.test reaches the tests' server, but is not a secure context. Nothing else resolves.
LOOPBACK_ONLY = "--host-resolver-rules=MAP phone.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
WEBGPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--enable-features=Vulkan"]
PHONE = {"viewport": {"width": 390, "height": 720}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=60_000)


def colour_classifier(quantization="int8", order=(0, 1, 2), stretch=False):
    """The file of a model that names the strongest colour, and its last class for grey."""
    images = keras.Input((24, 32, 3))
    maps = keras.layers.Conv2D(4, 1)
    logits = keras.layers.GlobalAveragePooling2D()(maps(images))
    kernel = np.pad((np.eye(3)[:, order] - 1 / 3) / 24, [(0, 0), (0, 1)])
    maps.set_weights([kernel[None, None], np.array([0, 0, 0, 1.5])])
    labels = Labels(NAMES, NAMES, has_unknown=True)
    rule = {"stretch": True} if stretch else {"crop_fraction": 0.875}
    model = Classifier(images, keras.layers.Softmax()(logits), labels=labels, **rule)
    photos = [np.full((24, 32, 3), corner, np.uint8) * 255 for corner in np.ndindex(2, 2, 2)]
    return convert(model, quantization, photos, class_maps=quantization != "full_integer")


def upload(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def photo(colour, name="photo.png", size=(80, 60)):
    Image.new("RGB", size, colour).save(content := io.BytesIO(), "png")
    return upload(name, content.getvalue())


@pytest.fixture(scope="session")
def runtime():
    if not RUNTIME.is_dir():
        pytest.skip("LiteRT.js is not installed: run `make web`")
    return RUNTIME


@pytest.fixture(scope="session")
def colour_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("colours") / "colours.tflite"
    path.write_bytes(colour_classifier())
    return path


@pytest.fixture(scope="session")
def site_of(tmp_path_factory, runtime):
    def write(model, **options):
        folder = tmp_path_factory.mktemp("site")
        api.web(model, output_dir=folder, **{"runtime": runtime} | options)
        return folder

    return write


@pytest.fixture(scope="session")
def colour_site(site_of, colour_file):
    return site_of(colour_file)


@pytest.fixture(scope="session")
def detector_site(site_of):
    return site_of(STORED / "v1-detector", data=STORED / "shapes")


@pytest.fixture
def serve():
    """Serves a folder on loopback, and gives the port."""
    with ExitStack() as stack:

        def start(folder):
            server = stack.enter_context(open_server(folder, port=0))
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server.server_port

        yield start


@pytest.fixture(scope="session")
def launch():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(
            executable_path=path, args=[LOOPBACK_ONLY, *flags]
        )


@pytest.fixture(scope="session")
def browser(launch, tmp_path_factory):
    """It has no WebGPU. Its camera shows red and blue in turns."""
    film = tmp_path_factory.mktemp("camera") / "film.y4m"
    with film.open("wb") as file:
        file.write(b"YUV4MPEG2 W64 H48 F10:1 Ip A1:1 C420jpeg\n")
        for colour in [RED] * 15 + [BLUE] * 15:
            y, u, v = Image.new("RGB", (1, 1), colour).convert("YCbCr").getpixel((0, 0))
            file.write(b"FRAME\n" + bytes([y] * 3072 + [u] * 768 + [v] * 768))
    camera = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}"]
    return launch("--disable-gpu", "--deny-permission-prompts", *camera)


@pytest.fixture(scope="session")
def gpu_browser(launch):
    return launch(*WEBGPU)


@pytest.fixture
def visit(browser, serve):
    """Opens a site. The test fails if the page throws, or asks another server for anything."""
    contexts, faults = [], []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    def open_page(site, *, using=browser, host="127.0.0.1", prepare=None, ready=True, **options):
        address = f"http://{host}:{serve(site)}/"
        contexts.append(using.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        contexts[-1].route(lambda url: not url.startswith(address), refuse)
        if prepare:
            prepare(page)
        page.goto(address)
        if ready:
            expect(page.locator("#check")).to_be_enabled()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
