"""A run's report in Chromium, on a phone's screen."""

from types import SimpleNamespace

import numpy as np
import pytest

import nin_keras
from nin_keras.evaluation import Evaluation, rank
from nin_keras.labels import numbered_labels
from trainers.tasks.classification.report.page import write_report

PHONE = {"width": 390, "height": 720}


@pytest.fixture(scope="module")
def report(launch, tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("report") / "report.html"
    scores = rank(random.dirichlet(np.ones(20), 200))
    evaluation = Evaluation(numbered_labels(20), np.arange(200) % 20, *scores)
    data = {"source": "photos", "classes": 20, "train_images": 800, "left_out": []}
    metrics = {"settings": {}, "steps": 9, "seconds": 3, "history": [], "parameters": 100}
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
