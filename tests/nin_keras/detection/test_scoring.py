"""Average precision and F1, against pycocotools and against sums done by hand."""

from itertools import pairwise

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from nin_keras import Labels
from nin_keras.detection.boxes import Detections, Objects
from nin_keras.detection.scoring import SIZE_LIMITS, DetectionScores

LABELS = Labels.from_names("abcde")
A, B, C = np.array([[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6], [0.7, 0.7, 1, 1]], np.float32)


def found(*rows):
    return Detections(*map(np.array, zip(*rows, strict=True)))


def truth(boxes, difficult=(), crowd=()):
    flags = (np.isin(range(len(boxes)), chosen) for chosen in (difficult, crowd))
    return Objects(np.array(boxes).reshape(-1, 4), np.zeros(len(boxes), int), *flags)


def random_photo(random):
    """On a coarse grid and with few scores, so that IoUs tie and meet their thresholds exactly."""
    count = random.integers(8)
    corners = random.integers(0, 6, (count, 2))
    boxes = np.hstack([corners, corners + random.integers(5, 11, (count, 2))])
    classes, crowd = random.integers(0, 3, count), random.random(count) < 0.15
    copies = random.integers(0, max(count, 1), 2 * count)
    near = boxes[copies] + random.integers(-1, 2, (len(copies), 4))
    guesses = np.where(random.random(len(copies)) < 0.2, random.integers(4), classes[copies])
    scores = random.integers(1, 20, len(copies)) / 20
    objects = Objects(boxes / 16, classes, np.zeros(count, bool), crowd)
    return Detections(near / 16, guesses, scores), objects


def as_coco(photos, field, values):
    rows = [
        {"image_id": image, "category_id": target, "bbox": [*box[:2], *(box[2:] - box[:2])]}
        | {"area": 1, field: value}
        for image, photo in enumerate(photos)
        for box, target, value in zip(photo.boxes, photo.classes, values(photo), strict=True)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(photos))],
        "categories": [{"id": index} for index in range(len(LABELS))],
        "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
    }
    coco.createIndex()
    return coco


@pytest.mark.parametrize("seed", range(5))
def test_the_scores_are_those_of_pycocotools(seed):
    random = np.random.default_rng(seed)
    detections, objects = zip(*(random_photo(random) for _ in range(25)), strict=True)
    labelled = as_coco(objects, "iscrowd", lambda photo: photo.crowd)
    theirs = COCOeval(labelled, as_coco(detections, "score", lambda photo: photo.scores), "bbox")
    theirs.params.areaRng, theirs.params.maxDets = [[0, 2]], [100]
    theirs.evaluate(), theirs.accumulate()

    ours = DetectionScores(detections, objects, LABELS)
    assert [row.label for row in ours.per_class] == ["a", "b", "c"]
    for index, row in enumerate(ours.per_class):
        curves = theirs.eval["precision"][:, :, index, 0, 0]
        np.testing.assert_allclose(row.curve, curves[0], atol=1e-12)
        assert [row.ap50, row.ap] == pytest.approx([curves[0].mean(), curves.mean()], abs=1e-12)

    pairings = list(filter(None, theirs.evalImgs))
    wanted = sum((each["gtIgnore"] == 0).sum() for each in pairings)
    columns = ([e["dtScores"], e["dtMatches"][0], e["dtIgnore"][0]] for e in pairings)
    scores, matches, ignored = np.hstack(list(columns))
    for row in ours.thresholds:
        hits = matches[(scores >= row.min_score) & (ignored == 0)] > 0
        if hits.any():
            precision, recall = hits.mean(), hits.sum() / wanted
            expected = [precision, recall, 2 / (1 / precision + 1 / recall)]
            assert [row.precision, row.recall, row.f1] == pytest.approx(expected)


def test_average_precision_and_the_best_threshold_by_hand():
    scores = DetectionScores(
        [found((A, 0, 0.9), (C, 0, 0.8), (B, 0, 0.41))], [truth([A, B])], LABELS
    )
    # Precision is 1 up to a recall of a half, and then 2/3.
    assert [scores.map50, scores.map] == pytest.approx([(51 + 50 * 2 / 3) / 101] * 2)
    # Any threshold from 0.01 to 0.41 keeps all three.
    best = {"min_score": 0.21, "f1": 0.8, "precision": 2 / 3, "recall": 1}
    assert scores.to_json()["best_threshold"] == pytest.approx(best)
    right, false, missed = scores.outcomes(0, 0.5)
    assert [right.scores.tolist(), false.scores.tolist(), missed.tolist()] == [[0.9], [0.8], [0, 1]]
    assert not scores.outcomes(0, 0.41)[2].any()


@pytest.mark.parametrize("copies", [0, 1, 3])
def test_any_number_of_boxes_on_difficult_objects_and_crowds_count_neither_way(copies):
    in_crowd = np.array([0.7, 0.7, 0.8, 0.8])
    detections = found(*[(B, 0, 0.9), (in_crowd, 0, 0.8)] * copies, (A, 0, 0.6))
    scores = DetectionScores([detections], [truth([A, B, C], difficult=[1], crowd=[2])], LABELS)
    assert [scores.map, scores.best_threshold.f1] == [1, 1]
    _, false, missed = scores.outcomes(0, 0.5)
    assert not len(false.scores)
    assert not missed.any()


def test_a_difficult_object_excuses_neither_a_small_box_inside_it_nor_another_class():
    detections = found((np.array([0.7, 0.7, 0.8, 0.8]), 0, 0.9), (C, 1, 0.8), (A, 0, 0.6))
    scores = DetectionScores([detections], [truth([A, C], difficult=[1])], LABELS)
    assert scores.outcomes(0, 0.5)[1].scores.tolist() == [0.9, 0.8]


def test_a_box_in_an_empty_photo_is_false_and_no_boxes_score_zero():
    objects, answers = [truth([A]), truth([])], [found((A, 0, 0.6)), found((A, 0, 0.9))]
    assert DetectionScores(answers, objects, LABELS).map50 == pytest.approx(0.5)
    nothing = DetectionScores([each.above(1) for each in answers], objects, LABELS)
    assert [nothing.map50, nothing.best_threshold.f1] == [0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_each_size_is_scored_as_pycocotools_does_where_objects_lie_apart(seed):
    random, detections, objects = np.random.default_rng(seed), [], []
    corners = np.array([[0, 0], [0.5, 0], [0, 0.5], [0.5, 0.5]])
    for _ in range(30):
        sides = np.exp(random.uniform(-3.5, -1, (4, 1)))
        boxes, classes = np.hstack([corners, corners + sides]), random.integers(0, 2, 4)
        near = boxes + sides * random.normal(0, 0.1, (4, 4))
        objects.append(Objects(boxes, classes, *np.zeros((2, 4), bool)))
        detections.append(Detections(near, classes ^ (random.random(4) < 0.2), random.random(4)))
    both = (
        as_coco(objects, "iscrowd", lambda o: o.crowd),
        as_coco(detections, "score", lambda d: d.scores),
    )
    for row in (row for coco in both for row in coco.anns.values()):
        row["area"] = row["bbox"][2] * row["bbox"][3]
    theirs = COCOeval(*both, "bbox")
    theirs.params.areaRng = list(map(list, pairwise([0, *SIZE_LIMITS, 1])))
    theirs.evaluate(), theirs.accumulate()
    precisions = theirs.eval["precision"][:, :, :2, :, -1]
    rows = DetectionScores(detections, objects, LABELS).to_json()["per_size"]
    assert [row["size"] for row in rows] == ["small", "medium", "large"]
    assert [row["ap50"] for row in rows] == pytest.approx(precisions[0].mean((0, 1)))
    assert [row["ap"] for row in rows] == pytest.approx(precisions.mean((0, 1, 2)))


def test_the_interval_is_that_of_scoring_photos_drawn_again():
    random = np.random.default_rng(0)
    photos = [random_photo(random) for _ in range(20)]

    def scores(rows):
        return DetectionScores(*zip(*(photos[row] for row in rows), strict=True), LABELS)

    again = [scores(random.integers(20, size=20)).map50 for _ in range(150)]
    interval = scores(range(20)).to_json()["map50_interval"]
    assert interval == pytest.approx(np.quantile(again, [0.025, 0.975]), abs=0.04)
    assert interval[1] - interval[0] > 0.12


def test_a_class_that_the_threshold_loses_and_false_alarms_are_shown():
    rare = Objects(np.stack([A, B]), np.array([0, 1]), *np.zeros((2, 2), bool))
    objects = [rare, truth([A]), truth([]), truth([]), truth([C], difficult=[0])]
    answers = [found((A, 0, 0.9), (B, 1, 0.2)), found((A, 0, 0.8))]
    answers += [found((A, 0, 0.95)), found(*[(C, 1, 0.3)] * 5), found((A, 1, 0.1))]
    scores = DetectionScores(answers, objects, LABELS).to_json()
    assert [(row["precision"], row["recall"]) for row in scores["per_class"]] == [
        (2 / 3, 1),
        (0, 0),
    ]
    assert scores["background"] == {"images": 2, "with_boxes": 1, "boxes": 1}
