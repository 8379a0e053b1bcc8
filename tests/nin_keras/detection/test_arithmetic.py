"""Pooling, suppression and batches, each against a plain version."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from nin_keras import Labels
from nin_keras.data import Augmentation
from nin_keras.detection.boxes import Detections, Objects, iou
from nin_keras.detection.data.batches import IGNORED, PADDING, detection_batches
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import Detector
from nin_keras.detection.networks.regions import pool_regions
from nin_keras.detection.predictors import FusedDetectors
from nin_keras.detection.rcnn import selective_search
from nin_keras.detection.rcnn.region_batches import LabelledRegions, label_regions
from nin_keras.detection.suppression import detections_of
from nin_keras.detection.warping import warp_region
from tflite.detection.exporting import DetectorExport
from trainers.tasks.detection.losses import giou_loss, proposal_losses, region_losses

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
        def __init__(self, names, answer):
            self.labels, self.detect = Labels.from_names(names), lambda photos: [answer]

    first = Fixed("abc", found((B, 0, 0.9), (A, 1, 0.8)))
    (fused,) = FusedDetectors([first, Fixed("bca", found((B + 0.02, 2, 0.3)))]).detect([None])
    np.testing.assert_allclose(fused.boxes, [B + 0.005, A], atol=1e-6)
    np.testing.assert_allclose(fused.scores, [0.6, 0.4])
    assert fused.classes.tolist() == [0, 1]


def test_agreement_counts_both_sides():
    keras_boxes = found((A, 0, 0.9), (B, 0, 0.8))
    assert DetectorExport.compare([keras_boxes], [found((A, 0, 0.8), (B, 0, 0.45))]).agreement == 1
    assert (
        DetectorExport.compare(
            [keras_boxes], [found((A, 0, 0.8), (B, 1, 0.8), (C, 0, 0.7))]
        ).agreement
        == 2 / 5
    )
    assert DetectorExport.compare([found((A, 0, 0.1))], [found((B, 0, 0.1))]).agreement == 0


def test_giou_by_hand():
    np.testing.assert_allclose(
        giou_loss(np.stack([A, A]), np.stack([A, B])), [0, 2 - 2 / 9], atol=1e-5
    )


def test_an_ignored_object_is_not_learnt_as_background():
    anchors = tf.constant(Detector(LABELS, 64, last_module="3a", width=0.1).anchors)
    boxes, on_c = tf.constant(C[None, None]), np.full((1, 64), -20, np.float32)
    on_c[0, 54] = 5
    for kind, is_punished in ((IGNORED, False), (PADDING, True)):
        classes = tf.constant([[kind]])
        first = proposal_losses(tf.constant(on_c), anchors[None], anchors, boxes, classes)
        second = region_losses(tf.constant([[[5.0, 0]]]), boxes, boxes, boxes, classes)
        assert [float(first[0]) > 1, float(second[0]) > 1] == [is_punished] * 2
        assert float(first[1]) == float(second[1]) == 0


def test_augmented_boxes_stay_on_their_objects_and_steps_can_be_shared_and_resumed(scenes):
    def batches(start, shard, shards):
        augmentation = Augmentation(min_area=0.4, mirror=True)
        place = {"seed": 1, "start": start, "shard": shard, "shards": shards}
        return detection_batches(scenes, 64, augmentation, 8, **place).as_numpy_iterator()

    whole = list(itertools.islice(batches(0, 0, 1), 4))
    for batch in whole:
        for image, boxes, classes in zip(*batch[:3], strict=True):
            painted = np.zeros((64, 64), bool)
            for box, target in zip(np.rint(64 * boxes).astype(int), classes, strict=True):
                painted[box[1] : box[3], box[0] : box[2]] = True
                if target >= 0:
                    assert image[box[1] : box[3], box[0] : box[2], 2 * target].mean() > 200
            assert (painted != (image[..., 1] < 77)).mean() < 0.02
    for part, expected in zip(next(batches(3, 1, 2)), whole[3], strict=True):
        np.testing.assert_array_equal(part, expected[4:])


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


def test_a_saved_detector_gives_the_same_answers(tmp_path):
    images = np.random.default_rng(0).uniform(0, 255, (2, 64, 64, 3)).astype(np.float32)
    model = Detector(LABELS, 64, last_module="4a", width=0.1)
    model.adapt(images)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert loaded.labels == LABELS
    for ours, expected in zip(loaded(images), model(images), strict=True):
        np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize(("arch", "channels"), [("googlenet", 32), ("mobilenet_v4", 16)])
def test_the_head_is_no_wider_than_the_backbone(arch, channels):
    model = Detector(LABELS, 32, arch=arch, last_module="3a", width=0.25)
    assert model.features(np.zeros((2, 32, 32, 3), np.float32)).shape == (2, 4, 4, channels)
