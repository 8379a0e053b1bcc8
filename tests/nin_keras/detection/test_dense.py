"""The default detector's network, batches, losses and recipe, each against a plain version."""

import itertools
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from nin_keras import Labels
from nin_keras.data import Augmentation, Split
from nin_keras.data.images.storage import ArrayImages
from nin_keras.detection.boxes import Objects, iou
from nin_keras.detection.data.batches import IGNORED, PADDING, detection_batches
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.data.targets import Boxes
from nin_keras.detection.networks import DenseDetector
from nin_keras.detection.networks.dense import anchors
from nin_keras.resizing import ResizeRule
from trainers.tasks.detection.defaults import crop_shape, crops_in_epoch, detection, input_size
from trainers.tasks.detection.losses import detection_losses, giou_loss

LABELS = Labels.from_names("ab")
SMALL = {"last_module": "4a", "width": 0.1}
IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 64, 96, 3)).astype(np.float32)


def photos(shape, sides, classes):
    """Photos that are all the shade of their one object's class. Each has a square box."""
    objects = [
        Objects(np.float32([[0, 0, side, side]]), np.array([target]), *np.zeros((2, 1), bool))
        for side, target in zip(itertools.cycle(sides), classes)
    ]
    pixels = np.broadcast_to(np.uint8(classes)[:, None, None, None], (len(classes), *shape, 3))
    return Split(ArrayImages(pixels, ()), np.arange(len(classes)), Boxes(np.array(objects)))


def batches(data, size, crop, min_area=0.4, start=0, shard=0, shards=1):
    augmentation = Augmentation(min_area=min_area, mirror=True)
    place = {"seed": 1, "start": start, "shard": shard, "shards": shards}
    stream = detection_batches(data, ResizeRule(*size), crop, augmentation, 8, **place)
    return stream.as_numpy_iterator()


def test_a_saved_detector_gives_the_same_answers(tmp_path):
    model = DenseDetector(LABELS, "96x64", **SMALL)
    model.min_score = 0.3
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert (loaded.labels, loaded.min_score, loaded.resize_rule) == (LABELS, 0.3, model.resize_rule)
    assert [each.shape for each in loaded(IMAGES)] == [(2, 96, 4), (2, 96, 2)]
    for ours, expected in zip(loaded(IMAGES), model(IMAGES), strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_a_warm_start_keeps_the_classes_in_common():
    earlier = DenseDetector(LABELS, 32, **SMALL)
    earlier.class_maps.bias.assign([1, 2])
    model = DenseDetector(Labels.from_names("bcd"), "96x64", **SMALL)
    model.start_from(earlier)
    (boxes, scores), (old_boxes, old_scores) = model(IMAGES), earlier(IMAGES)
    np.testing.assert_allclose(boxes, old_boxes, atol=1e-6)
    np.testing.assert_allclose(scores[..., 0], old_scores[..., 1], atol=1e-6)
    assert np.max(scores[..., 1:]) < 0.1


def test_giou_by_hand():
    first, second = np.float32([[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6]])
    losses = giou_loss(np.stack([first, first]), np.stack([first, second]))
    np.testing.assert_allclose(losses, [0, 2 - 2 / 9], atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_losses_follow_their_formulas(seed):
    random, cells = np.random.default_rng(seed), anchors(64, 96)
    logits = random.normal(-2, 1, (2, len(cells), 3)).astype(np.float32)
    deltas = random.normal(0, 0.3, (2, len(cells), 4)).astype(np.float32)
    corners = random.uniform(0, 0.5, (2, 5, 2))
    boxes = np.float32(np.dstack([corners, corners + random.uniform(0.1, 0.5, (2, 5, 2))]))
    classes = np.int32([[0, 2, 2, IGNORED, PADDING], [1, *[PADDING] * 4]])

    expected, centres, side = (
        np.zeros(2),
        (cells[:, :2] + cells[:, 2:]) / 2,
        np.divide(32, [96, 64]),
    )
    for image in range(2):
        middles, halves = (
            centres + side * deltas[image, :, :2],
            side * np.exp(deltas[image, :, 2:]) / 2,
        )
        found, scores = (
            np.hstack([middles - halves, middles + halves]),
            1 / (1 + np.exp(-logits[image])),
        )
        claims, counts = {}, np.ones(len(cells), bool)
        for box, target in zip(boxes[image], classes[image], strict=True):
            if target == IGNORED:
                counts &= ~((box[:2] <= centres) & (centres <= box[2:])).all(1)
            elif target >= 0:
                spread, overlaps = np.maximum((box[2:] - box[:2]) / 4, side / 5), iou(box, found)
                near = np.exp(-(((centres - (box[:2] + box[2:]) / 2) / spread) ** 2).sum(1) / 2)
                merit = np.sqrt(scores[:, target]) * (overlaps + 0.01) ** 4 * near
                for cell in np.argsort(merit)[-8:]:
                    claims[cell] = max(claims.get(cell, ()), (overlaps[cell], target, tuple(box)))
        wanted, misfit = np.zeros_like(scores), 0
        for cell, (overlap, target, box) in claims.items():
            wanted[cell, target], counts[cell] = overlap, True
            misfit += float(giou_loss(np.float32(found[cell]), np.float32(box)))
        entropy = -wanted * np.log(scores) - (1 - wanted) * np.log(1 - scores)
        mistakes = ((scores - wanted) ** 2 * entropy)[counts].sum()
        expected += np.divide([mistakes, misfit], 2 * 8 * np.sqrt((classes[image] >= 0).sum()))
    ours = detection_losses(*map(tf.constant, (logits, deltas, cells, boxes, classes)))
    np.testing.assert_allclose(ours, expected, rtol=1e-4)


@pytest.mark.parametrize(("size", "crop"), [((64, 64), (64, 64)), ((128, 160), (96, 64))])
def test_boxes_stay_on_their_objects_and_steps_can_be_shared_and_resumed(shapes, size, crop):
    scenes = load_detection_dataset(str(shapes), 0.2).train
    whole = list(itertools.islice(batches(scenes, size, crop), 4))
    for batch in whole:
        for image, boxes, classes in zip(*batch, strict=True):
            painted = np.zeros(crop, bool)
            for box, target in zip(
                np.rint(boxes * (crop[::-1] * 2)).astype(int), classes, strict=True
            ):
                painted[box[1] : box[3], box[0] : box[2]] = True
                if target >= 0:
                    assert image[box[1] : box[3], box[0] : box[2], 2 * target].mean() > 200
            assert (painted != (image[..., 1] < 77)).mean() < 0.025
    resumed = next(batches(scenes, size, crop, start=3, shard=1, shards=2))
    for part, expected in zip(resumed, whole[3], strict=True):
        np.testing.assert_array_equal(part, expected[4:])


def test_crops_favour_objects_and_rare_classes_at_the_scale_of_the_input():
    stream = batches(photos((64, 64), [1 / 8], [0] * 81 + [1] * 9), (128, 128), (32, 32), 1)
    images, boxes, classes = map(np.concatenate, zip(*itertools.islice(stream, 45), strict=True))
    # Of aimed crops, the rare class gets 3 parts in 12, and of the others its tenth.
    assert images.mean() == pytest.approx(0.7 * 3 / 12 + 0.3 * 0.1, abs=0.02)
    assert (classes >= 0).mean() == pytest.approx(0.7, abs=0.05)
    assert np.median(boxes[classes >= 0][:, 3]) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ("shape", "sides", "size", "crop"),
    [
        ((900, 1200), [0.02, 0.1], "448x352", (128, 128)),
        ((1200, 900), [0.02, 0.6], "352x448", (288, 288)),
        ((900, 1200), [0.4, 1], "288x224", (224, 288)),
        ((500, 5000), [0.3], "448x160", (160, 160)),
        ((192, 192), [0.02], 192, (128, 128)),
    ],
)
def test_the_input_follows_the_photos_and_the_boxes(shape, sides, size, crop):
    recipe = detection(photos(shape, sides, [0, 1] * 5), "mobilenet_v4", True)
    assert (recipe.image_size, crop_shape(recipe)) == (size, crop)


def test_background_photos_do_not_change_the_input():
    data = photos((900, 1200), [0.02], [0, 1])
    empty = Objects(np.zeros((0, 4)), np.zeros(0, int), *np.zeros((2, 0), bool))
    pixels = [*data._images.pixels, *np.zeros((9, 160, 90, 3), np.uint8)]
    more = Split(
        ArrayImages(pixels, ()), np.arange(11), Boxes(np.append(data.targets, [empty] * 9))
    )
    assert input_size(more) == input_size(data)


def test_the_length_follows_the_photos_and_the_classes():
    def epochs(count, classes):
        return detection(
            photos((256, 256), [0.5], np.arange(count) % classes), "googlenet", True
        ).epochs

    assert [epochs(500, 1), epochs(500, 4), epochs(2000, 4), epochs(5000, 1)] == [16, 32, 16, 12]
    assert [epochs(100, 1), epochs(5, 1)] == [20, 100]
    recipe = detection(photos((256, 256), [0.5], [0]), "googlenet", True)
    assert crops_in_epoch(replace(recipe, image_size="512x256"), 10) == 80
