"""Augmentation that would turn one class into another is left out, and no other is."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from nin_keras import Labels
from trainers import api
from trainers.tasks.classification import defaults
from trainers.tasks.invariance.check import Sample, check_augmentation

SIDE = 48
RECIPE = defaults.for_camera(defaults.photos(100))


def arrow(random, colour="white", degrees=0, side=SIDE):
    """It points left, at any place on a cluttered ground."""
    clutter = random.integers(70, 150, (6, 6, 3), np.uint8)
    picture, mask = Image.fromarray(clutter).resize((side, side)), Image.new("L", (24, 24))
    ImageDraw.Draw(mask).polygon([(2, 12), (21, 6), (21, 18)], 255)
    picture.paste(colour, tuple(random.integers(0, side - 24, 2)), mask.rotate(degrees))
    return picture


def scaled(picture, gains):
    return Image.fromarray((np.asarray(picture) * gains).clip(0, 255).astype(np.uint8))


def ruled_out(*makers, flags=(), count=30, seed=0):
    random = np.random.default_rng(seed)
    images = np.stack([np.asarray(make(random)) for make in makers for _ in range(count)])
    labels = Labels.from_names(map(str, range(len(makers))))
    sample = Sample(images, np.repeat(np.arange(len(makers)), count), labels)
    verdicts = check_augmentation(RECIPE, flags, lambda: sample, None, seed)
    return {each["setting"]: sorted(each["confuses"]) for each in verdicts if each["confuses"]}


@pytest.mark.parametrize(
    ("setting", "other"),
    [
        ("mirror", lambda random: ImageOps.mirror(arrow(random))),
        ("tilt", lambda random: arrow(random, degrees=25)),
        ("tint", lambda random: scaled(arrow(random), (1.1, 0.95, 0.75))),
        ("dim", lambda random: scaled(arrow(random), 0.5)),
        ("blur", lambda random: arrow(random).filter(ImageFilter.GaussianBlur(0.6))),
    ],
)
def test_the_change_that_parts_two_classes_is_found(setting, other):
    found = ruled_out(lambda random: arrow(random, "blue"), arrow, other)
    assert found[setting] == ["1", "2"]
    assert ("mirror" in found) == (setting == "mirror")


def test_close_hues_rule_out_recolouring():
    def disc(colour):
        return lambda random: scaled(
            Image.new("RGB", (SIDE, SIDE), colour), random.uniform(0.9, 1.1)
        )

    assert "photometric" in ruled_out(disc((200, 120, 60)), disc((194, 124, 55)))


@pytest.mark.parametrize("seed", range(3))
def test_a_change_that_only_looks_odd_is_kept(seed):
    """Every arrow points left, so a mirrored one is unlike any class. Two classes are alike."""
    red, blue = (lambda random: arrow(random, "red")), (lambda random: arrow(random, "blue"))
    assert ruled_out(red, blue, blue, seed=seed) == {}


def test_a_flag_or_too_few_images_leave_a_change_alone():
    makers = arrow, lambda random: ImageOps.mirror(arrow(random))
    assert ruled_out(*makers, flags=["mirror"]) == ruled_out(*makers, count=3) == {}


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr("nin_keras.weights.pretrained.Pretrained.path", pytest.fail)


@pytest.mark.usefixtures("offline")
def test_left_and_right_are_learnt_and_the_run_says_why(command, tmp_path, caplog):
    random = np.random.default_rng(0)
    for name, degrees in (("left", 0), ("<right>", 180)):
        (tmp_path / "arrows" / name).mkdir(parents=True)
        for number in range(60):
            arrow(random, degrees=degrees, side=28).save(tmp_path / f"arrows/{name}/{number}.png")
    flags = [f"--data={tmp_path}/arrows", "--width=0.5", "--batch_size=16", "--export=false"]
    flags += [f"--output_dir={tmp_path}/run", "--precision=float32", "--json"]

    first = command("train", *flags, "--max_steps=60")
    assert "Training without mirroring" in caplog.text
    assert (first.json["settings"]["mirror"], first.json["warnings"]) == (False, [])
    assert first.json["keras"]["top1"] > 0.9
    decision = (tmp_path / "run/report.html").read_text().partition("Left out: it makes")[2]
    assert "&lt;right&gt;" in decision.partition("</td>")[0]
    # It goes on with its decision, also when a flag repeats that.
    longer = command("train", *flags, "--max_steps=62", "--mirror=false").json
    assert longer["augmentation"] == first.json["augmentation"]
    forced = command("train", *flags, "--max_steps=1", "--mirror=true", "--overwrite").json
    assert forced["settings"]["mirror"]


@pytest.mark.slow
@pytest.mark.usefixtures("offline")
def test_a_detectors_objects_are_checked(tmp_path):
    random, images, boxes = np.random.default_rng(0), [], []
    for number in range(30):
        photo, places = Image.new("RGB", (96, 64), "grey"), random.permutation([4, 56]).tolist()
        for category, left in enumerate(places):
            photo.paste(arrow(random, degrees=180 * category, side=30), (left, 16))
            box = {"image_id": number, "category_id": category, "bbox": [left, 16, 30, 30]}
            boxes.append(box | {"id": len(boxes)})
        photo.save(tmp_path / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": 96, "height": 64})
    categories = [{"id": 0, "name": "left"}, {"id": 1, "name": "right"}]
    document = {"images": images, "annotations": boxes, "categories": categories}
    (tmp_path / "boxes.json").write_text(json.dumps(document))
    tiny = {"width": 0.125, "last_module": "3a", "image_size": 32, "max_steps": 1, "export": False}
    run = api.train_detector(tmp_path / "boxes.json", output_dir=tmp_path / "run", **tiny)
    assert (run.metrics["settings"]["mirror"], run.metrics["settings"]["photometric"]) == (
        False,
        0.6,
    )
