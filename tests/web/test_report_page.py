"""A run's report in Chromium, on a phone's screen."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import nin_keras
from nin_keras.data import Split
from nin_keras.data.images.storage import ArrayImages
from nin_keras.detection.boxes import Objects
from nin_keras.detection.data.targets import Boxes
from nin_keras.evaluation import Evaluation, rank
from nin_keras.labels import numbered_labels
from trainers.tasks.classification.report.page import write_report

PHONE = {"width": 390, "height": 720}
MAGENTA = (255, 0, 255)


def photo_with_a_box():
    """A portrait photo, so that its frame has bars at the sides."""
    pixels, flags = np.zeros((1, 400, 200, 3), np.uint8), np.zeros(1, bool)
    pixels[0, 200:360, 20:120] = MAGENTA
    objects = Objects(np.float32([[0.1, 0.5, 0.6, 0.9]]), np.zeros(1, int), flags, flags)
    return Split(ArrayImages(pixels, (("photo", 1),)), np.arange(1), Boxes(np.array([objects])))


@pytest.fixture(scope="module")
def report(launch, tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("report") / "report.html"
    scores = rank(random.dirichlet(np.ones(20), 200))
    evaluation = Evaluation(numbered_labels(20), np.arange(200) % 20, *scores)
    data = {"source": "photos", "classes": 20, "train_images": 800, "left_out": []}
    metrics = {"settings": {}, "steps": 9, "seconds": 3, "history": [], "parameters": 100}
    metrics["dataset"] = SimpleNamespace(train=photo_with_a_box(), labels=numbered_labels(20))
    write_report(
        path,
        title="run",
        metrics=metrics | {"data": data, "keras": evaluation.to_json(), "tflite": None},
        model=nin_keras.NIN(variant="small", head="dense"),
        split=SimpleNamespace(image=lambda _: np.zeros((600, 800, 3), np.uint8), name=str),
        evaluation=evaluation,
    )
    with launch() as browser:
        page = browser.new_page(viewport=PHONE)
        page.goto(path.as_uri())
        yield page


def test_a_tap_or_a_key_enlarges_a_picture_and_closes_it(report):
    picture = report.locator("#mistakes img").first
    for toggle in (picture.click, lambda: report.keyboard.press("Enter")):
        toggle()
        assert picture.bounding_box()["width"] == PHONE["width"]
        toggle()
        assert picture.bounding_box()["width"] < PHONE["width"] / 2
    assert picture.evaluate("image => image.naturalWidth") > PHONE["width"]


def test_a_table_says_that_there_is_more_exactly_where_there_is(report):
    boxes = report.locator(".scroll, .across").evaluate_all(
        """boxes => boxes.map(box => [
            [box.scrollWidth > box.clientWidth, box.scrollHeight > box.clientHeight],
            ["::before", "::after"].map(end => parseFloat(getComputedStyle(box, end).height) > 0),
        ])"""
    )
    overflows, hints = zip(*boxes, strict=True)
    assert hints == overflows
    assert all(kind in overflows for kind in ([True, False], [False, True], [False, False]))
    assert report.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.parametrize("is_enlarged", [False, True])
def test_a_box_lies_on_its_object_in_the_sheet(report, is_enlarged):
    picture = report.locator("#sheet .frame")
    picture.scroll_into_view_if_needed()
    if is_enlarged:
        picture.click()
    drawn = report.locator("#sheet rect").evaluate("box => box.getBoundingClientRect().toJSON()")
    screen = np.asarray(Image.open(io.BytesIO(report.screenshot())).convert("RGB"), int)
    if is_enlarged:
        picture.click()
    rows, columns = np.nonzero(abs(screen - MAGENTA).max(-1) < 30)
    seen = [columns.min(), rows.min(), columns.max(), rows.max()]
    assert seen == pytest.approx([drawn[x] for x in ("left", "top", "right", "bottom")], abs=6)
