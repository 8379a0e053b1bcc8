"""Pooling, suppression and R-CNN's regions, each against a plain version."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from nin_keras import Labels
from nin_keras.data import Augmentation
from nin_keras.detection.boxes import Detections, Objects, iou
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks.regions import pool_regions
from nin_keras.detection.predictors import FusedDetectors
from nin_keras.detection.rcnn import selective_search
from nin_keras.detection.rcnn.region_batches import LabelledRegions, label_regions
from nin_keras.detection.suppression import detections_of
from nin_keras.detection.warping import warp_region
from nin_keras.resizing import ResizeRule
from tflite.detection.exporting import compare_boxes

LABELS = Labels.from_names(["a", "b"])
A, B, C = np.array([[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6], [0.7, 0.7, 1, 1]], np.float32)


def random_boxes(random, count):
    corners = random.uniform(0, 0.6, (count, 2))
    return np.hstack([corners, corners + random.uniform(0.1, 0.4, (count, 2))]).astype(np.float32)


def found(*rows):
    return Detections(*map(np.array, zip(*rows, strict=True)))


def truth(boxes, difficult=(), crowd=()):
    flags = (np.isin(range(len(boxes)), chosen) for chosen in (difficult, crowd))
    return Objects(np.array(boxes).reshape(-1, 4), np.zeros(len(boxes), int), *flags)


@pytest.fixture(scope="module")
def scenes(shapes):
    return load_detection_dataset(str(shapes), 0.2).train


def test_pooling_is_pillows_resize_of_each_box():
    random = np.random.default_rng(0)
    features, boxes = random.normal(size=(2, 20, 20, 3)).astype(np.float32), random_boxes(random, 8)
    pooled = np.reshape(
        pool_regions(tf.constant(features), boxes.reshape(2, 4, 4), 5), (8, 5, 5, 3)
    )
    for index, box in enumerate(boxes):
        plane = Image.fromarray(features[index // 4, ..., 1].copy())
        expected = plane.resize((5, 5), Image.Resampling.BILINEAR, tuple(20 * box))
        np.testing.assert_allclose(pooled[index, ..., 1], expected, atol=1e-4)


def test_a_warped_region_has_16_pixels_of_context_and_the_mean_beyond_the_photo():
    photo = np.zeros((400, 600, 3), np.uint8)
    photo[:200, 150:450] = 255
    warped = warp_region(photo, tf.constant([0.25, 0, 0.75, 0.5]), 224).numpy()
    rows, columns = np.nonzero(warped[..., 0] > 200)
    assert [rows.min(), rows.max(), columns.min(), columns.max()] == [16, 207, 16, 207]
    np.testing.assert_allclose(warped[:16], np.broadcast_to([123, 117, 104], (16, 224, 3)))


@pytest.mark.parametrize("seed", range(3))
def test_suppression_is_greedy_within_each_class(seed):
    random = np.random.default_rng(seed)
    boxes, scores = random_boxes(random, 30), random.uniform(0.1, 1, (30, 3)).astype(np.float32)
    kept = []
    for row, column in sorted(np.ndindex(scores.shape), key=lambda place: -scores[place]):
        if all(c != column or iou(boxes[r], boxes[row]) <= 0.3 for r, c in kept):
            kept.append((row, column))
    result = detections_of(boxes, scores, 0.3)
    assert result.classes.tolist() == [column for _, column in kept]
    np.testing.assert_array_equal(result.boxes, boxes[[row for row, _ in kept]])


def test_fusion_averages_boxes_whatever_the_order_of_classes():
    class Fixed:
        resize_rule = ResizeRule(32, 32)

        def __init__(self, names, answer):
            self.labels, self.detect = Labels.from_names(names), lambda photos: [answer]

    first = Fixed("abc", found((B, 0, 0.9), (A, 1, 0.8)))
    (fused,) = FusedDetectors([first, Fixed("bca", found((B + 0.02, 2, 0.3)))]).detect([None])
    np.testing.assert_allclose(fused.boxes, [B + 0.005, A], atol=1e-6)
    np.testing.assert_allclose(fused.scores, [0.6, 0.4])
    assert fused.classes.tolist() == [0, 1]


def test_agreement_counts_both_sides():
    keras_boxes = found((A, 0, 0.9), (B, 0, 0.8))
    assert compare_boxes([keras_boxes], [found((A, 0, 0.8), (B, 0, 0.45))]).agreement == 1
    assert (
        compare_boxes([keras_boxes], [found((A, 0, 0.8), (B, 1, 0.8), (C, 0, 0.7))]).agreement
        == 2 / 5
    )
    assert compare_boxes([found((A, 0, 0.1))], [found((B, 0, 0.1))]).agreement == 0


def test_regions_are_labelled_by_overlap():
    proposals = np.stack([A * 1.2, A * 1.5, B, C])
    boxes, classes = label_regions(proposals, truth([A, B], difficult=[1]), background=2)
    np.testing.assert_array_equal(boxes, [A, A * 1.2, A * 1.5, C])
    assert classes.tolist() == [0, 0, 2, 2]


def test_selective_search_finds_the_objects_and_is_cached(scenes, monkeypatch):
    few = scenes.take([1, 2])
    proposals = selective_search.propose(few.image(0))
    assert iou(few.targets[0].boxes[:, None], proposals).max(1).min() > 0.8
    images, targets = next(iter(LabelledRegions(few, 2).batches(32, Augmentation(), 8, seed=0)))
    assert (targets.numpy() < 2).tolist() == [True, False, False, False] * 2
    assert images[0, 16, 16, 2 * targets[0]] > 200
    monkeypatch.setattr(selective_search, "_search", None)
    np.testing.assert_array_equal(selective_search.propose(few.image(0)), proposals)
