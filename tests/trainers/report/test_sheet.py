import base64
import io
import re
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from nin_keras.data import Dataset, Split, load_dataset
from nin_keras.data.images.storage import ArrayImages
from nin_keras.data.targets import Classes, LabelSets, Targets
from nin_keras.detection.boxes import Objects
from nin_keras.detection.data.targets import Boxes
from nin_keras.labels import Labels
from trainers.report.findings import Assessment, Finding
from trainers.report.page import write_page
from trainers.report.sheet import evenly

MARKUP = "</text></svg><img src=x>"


def split_of(truth, pixels=None):
    """By default, each photo is as bright as its position."""
    count = len(truth.values)
    if pixels is None:
        pixels = np.broadcast_to(np.arange(count).astype(np.uint8), (3, 8, 4, count)).T
    return Split(ArrayImages(pixels, (("photos", count),)), np.arange(count), truth)


def objects(boxes, classes, difficult=False):
    flags = np.full(len(classes), difficult)
    return Objects(np.float32(boxes).reshape(-1, 4), np.array(classes, int), flags, flags & False)


@pytest.fixture
def figures(tmp_path):
    """Writes the plainest report, and gives the tags and the text of each figure in its sheet."""

    def write(split, names=()):
        data = {"source": "photos", "classes": len(names), "train_images": 1, "left_out": []}
        metrics = {"settings": {}, "steps": 1, "seconds": 1, "history": [], "parameters": 1}
        dataset = Dataset(split, split.take([]), Labels(tuple(names), tuple(names)), None, "")
        metrics |= {"data": data, "tflite": None, "dataset": dataset}
        findings = Assessment(Finding(True, "", ""), [], "", None)
        write_page(tmp_path / "report.html", "page.html", "run", metrics, {}, findings=findings)
        page = (tmp_path / "report.html").read_text("utf-8")
        return list(map(parsed, re.findall("<figure.*?</figure>", page, re.DOTALL)))

    return write


def parsed(html):
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(html)
    return tags, [text.strip() for text in texts if text.strip(" \n,")]


def picture_of(tags):
    [source] = [attributes["src"] for tag, attributes in tags if tag == "img"]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1]))))


@pytest.mark.parametrize("seed", range(5))
def test_classes_of_any_size_are_shown_equally_often(seed):
    random = np.random.default_rng(seed)
    sizes = [1, *random.integers(30, 300, random.integers(1, 40))]
    targets = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    chosen = evenly(split_of(Classes(targets)), 24)
    counts = np.bincount(targets[chosen], minlength=len(sizes))
    assert len(set(chosen)) == 24
    assert np.ptp(counts[1:]) <= 1
    assert counts[0] == 1 or len(sizes) > 24


def test_each_photo_stands_above_its_own_class(figures):
    names, targets = ["cat", MARKUP, "dog"], np.arange(60) % 3
    shown = figures(split_of(Classes(targets)), names)
    assert Counter(texts[0] for _, texts in shown) == dict.fromkeys(names, 8)
    for tags, texts in shown:
        photo = picture_of(tags)[0, 0, 0]
        assert texts == [names[targets[photo]], f"photos#{photo}"]


def test_a_rare_label_and_a_photo_with_none_are_among_sets_of_labels(figures):
    sets = np.uint8([[1, 0, 0]] * 200 + [[1, 1, 1], [0, 0, 0]])
    captions = [texts for _, texts in figures(split_of(LabelSets(sets)), "abc")]
    assert ["a", "b", "c", "photos#200"] in captions
    assert ["nothing", "photos#201"] in captions


def test_boxes_are_drawn_in_the_pictures_pixels_with_their_names_as_text(figures):
    values = [objects([0.25, 0.5, 1, 0.75], [1]), objects([0, 0, 1, 1], [0], True), objects([], [])]
    shown = figures(split_of(Boxes(np.array(values, object))), ["cat", MARKUP])
    (tags, texts), (ignored, _), (_, empty) = shown
    [box] = [attributes for tag, attributes in tags if tag == "rect"]
    assert [float(box[key]) for key in ("x", "y", "width", "height")] == [2, 2, 6, 1]
    assert (dict(tags)["svg"]["viewbox"], picture_of(tags).shape) == ("0 0 8 4", (4, 8, 3))
    assert texts == [MARKUP, MARKUP, "×\xa01", "photos#0"]
    assert empty == ["nothing", "photos#2"]
    assert "stroke-dasharray" in dict(ignored)["rect"].keys() - box.keys()


def test_numbers_are_shown_where_there_are_no_classes(figures):
    [(_, texts)] = figures(split_of(Targets(np.float32([0.25]))))
    assert texts == ["0.25", "photos#0"]


def test_crowded_photos_make_a_small_page(figures, tmp_path):
    crowd = objects(np.tile([0.1, 0.1, 0.2, 0.2], 5000), np.arange(5000) % 3)
    shown = figures(split_of(Boxes(np.array([crowd] * 100, object))), "abc")
    assert "×\xa01,667" in shown[0][1]
    assert (tmp_path / "report.html").stat().st_size < 350_000


def test_a_photo_that_went_during_the_run_is_passed_over(figures, tmp_path):
    (folder := tmp_path / "photos/a").mkdir(parents=True)
    for grey in range(2):
        Image.new("L", (8, 8), grey).save(folder / f"{grey}.png")
    split = load_dataset(folder.parent, validation_fraction=0).train
    (folder / "0.png").unlink()
    assert [texts for _, texts in figures(split, "a")] == [["a", str(folder / "1.png")]]
