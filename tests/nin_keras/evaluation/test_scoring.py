import json
import threading
import tracemalloc
from dataclasses import dataclass, field

import keras
import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from nin_keras.errors import InputError
from nin_keras.evaluation import Ensemble, evaluate, rank
from nin_keras.evaluation.crops import views
from nin_keras.labels import Labels
from nin_keras.logs import collecting_warnings, get_logger
from nin_keras.resizing import ResizeRule


def numbered(count):
    return Labels.from_names(f"class {index}" for index in range(count))


@dataclass
class NumberedImages:
    """A split whose flat images spell their own position in red and green."""

    targets: np.ndarray
    reads: list = field(default_factory=list)

    def with_detail(self, *rules):
        return self

    def __len__(self):
        return len(self.targets)

    def image(self, index):
        self.reads.append(index)
        return np.full((5, 7, 3), (*divmod(index, 256), 0), np.uint8)


@dataclass
class Table:
    """A predictor that looks each numbered image up."""

    probabilities: np.ndarray
    labels: Labels
    resize_rule: ResizeRule = field(default_factory=lambda: ResizeRule(4, 4))
    batches: list = field(default_factory=list)

    def __call__(self, images):
        assert images.shape[1:] == (self.resize_rule.height, self.resize_rule.width, 3)
        self.batches.append(len(images))
        return self.probabilities[images[:, 0, 0, :2].astype(int) @ [256, 1]]


@pytest.mark.parametrize("seed", range(8))
def test_accuracy_is_exact_and_counts_each_image_once_at_any_batch_size(seed):
    random = np.random.default_rng(seed)
    images, classes, batch_size = random.integers((1, 2, 1), (80, 12, 40)).tolist()
    probabilities = random.dirichlet(np.ones(classes), images)
    split = NumberedImages(random.integers(classes, size=images))
    model = Table(probabilities, numbered(classes))

    result = evaluate(model, split, model.labels, batch_size=batch_size)

    better = (probabilities > probabilities[range(images), split.targets, None]).sum(axis=1)
    assert (result.top1, result.top5) == ((better == 0).mean(), (better < 5).mean())
    assert sorted(split.reads) == list(range(images))
    assert result.images == sum(model.batches) == images
    np.testing.assert_allclose(result.scores, -np.sort(-probabilities)[:, :5], rtol=1e-6)


def test_random_labels_score_chance_when_quantisation_ties_most_classes():
    random = np.random.default_rng(0)
    probabilities = np.eye(100, dtype=np.float32)[random.integers(100, size=4000)]
    split = NumberedImages(random.integers(100, size=4000))

    result = evaluate(Table(probabilities, numbered(100)), split, numbered(100))

    assert result.top1 == pytest.approx(0.01, abs=0.005)
    assert result.top5 == pytest.approx(0.05, abs=0.012)
    stock = keras.metrics.sparse_top_k_categorical_accuracy(split.targets, probabilities, k=5)
    assert np.mean(stock) == 1, "Keras no longer counts ties as hits"


def test_the_first_rank_is_the_argmax_that_an_app_would_show():
    probabilities = np.random.default_rng(0).integers(3, size=(200, 40)) / 2
    np.testing.assert_array_equal(rank(probabilities)[0][:, 0], probabilities.argmax(axis=1))


def test_a_subset_of_the_classes_in_another_order_is_scored_by_name():
    model = Table(np.eye(4)[[3, 1, 0]], Labels.from_names("abcd"))
    data_labels = Labels.from_names(["D", "has no images", "B"])

    result = evaluate(model, NumberedImages(np.array([0, 2, 2])), data_labels)

    assert result.targets.tolist() == [3, 1, 1]
    scores = json.loads(json.dumps(result.to_json()))
    assert [scores[key] for key in ("images", "top1", "top5", "crops")] == [3, 2 / 3, 1, 1]
    rows = [[row[key] for key in ("id", "label", "images", "top1")] for row in scores["per_class"]]
    assert rows == [["b", "b", 2, 0.5], ["d", "d", 1, 1]]
    assert "unknown" not in scores


@pytest.mark.parametrize("seed", range(4))
def test_precision_recall_and_thresholds_match_a_count_by_other_means(seed):
    random = np.random.default_rng(seed)
    probabilities = random.dirichlet([0.4, 0.4, 0.4, 1e-3], 200).astype(np.float32)
    probabilities[:, 3] = 0  # a class that is never the answer
    targets, answers = random.integers(4, size=200), probabilities.argmax(1)

    scores = evaluate(Table(probabilities, numbered(4)), NumberedImages(targets), numbered(4))

    precision, recall, *_ = precision_recall_fscore_support(targets, answers, zero_division=np.nan)
    rows = scores.per_class()
    assert [row["precision"] for row in rows] == [*precision[:3], None]
    assert [row["recall"] for row in rows] == list(recall)
    for row in scores.to_json()["thresholds"]:
        kept = probabilities.max(1) >= row["min_score"]
        assert (row["images"], row["answered"]) == (kept.sum(), kept.mean())
        assert row["top1"] == (answers == targets)[kept].mean()


def test_classes_that_a_model_lacks_should_be_called_unknown():
    a, b, unknown = [0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.1, 0.2, 0.7]
    answers = np.array([a, b, unknown, unknown, unknown, unknown, a])
    model = Table(answers, Labels.from_names("ab").with_unknown())
    data = Labels.from_names(["B", "car", "a", "Unknown"])

    scores = evaluate(model, NumberedImages(np.array([2, 0, 0, 2, 1, 3, 3])), data).to_json()

    assert scores["top1"] == 4 / 7
    assert {k: v for k, v in scores["unknown"].items() if not k.endswith("interval")} == {
        "known_images": 4,
        "known_called_unknown": 2 / 4,
        "top1_without": 3 / 4,
        "foreign_classes": ["car", "Unknown"],
        "foreign_images": 3,
        "foreign_called_unknown": 2 / 3,
    }
    assert (scores["thresholds"][0]["images"], scores["thresholds"][0]["top1"]) == (3, 2 / 3)


def test_only_the_mark_makes_a_class_the_unknown_one():
    model = Table(np.eye(2), Labels.from_names(["a", "unknown"]))
    assert "unknown" not in evaluate(model, NumberedImages(np.arange(2)), model.labels).to_json()
    with pytest.raises(InputError, match="'car'"):
        evaluate(model, NumberedImages(np.arange(2)), Labels.from_names(["a", "car"]))


def test_a_misspelt_class_does_not_pass_quietly_for_a_foreign_one():
    model = Table(np.eye(3), Labels.from_names(["daisy", "roses"]).with_unknown())
    split = NumberedImages(np.arange(3))
    [warning] = evaluate(model, split, Labels.from_names(["daisy", "rose", "car"])).warnings
    assert "'rose'" in warning
    assert "'roses'" in warning
    assert not evaluate(model, split, Labels.from_names(["daisy", "rose", "roses"])).warnings


@pytest.mark.parametrize("step", [1, -1])
def test_members_without_the_unknown_class_do_not_outvote_one_with_it(step):
    plain = Table(np.array([[0.9, 0.1]]), Labels.from_names("ba"))
    wary = Table(np.array([[0.2, 0.2, 0.6]]), Labels.from_names("ab").with_unknown())
    ensemble = Ensemble([plain, wary][::step])
    found = dict(zip(ensemble.labels.names, ensemble(NumberedImages([]).image(0)), strict=True))
    assert ensemble.labels.has_unknown
    assert found == pytest.approx({"a": 0.12, "b": 0.28, "unknown": 0.6})
    with pytest.raises(InputError):
        Ensemble([wary, Table(None, Labels.from_names(["a", "b", "unknown"]))][::step])


def test_an_ensemble_averages_members_of_any_size_and_class_order():
    first, second = np.random.default_rng(0).dirichlet(np.ones(4), (2, 30))
    members = [
        Table(first, Labels.from_names("abcd")),
        Table(second[:, [2, 0, 3, 1]], Labels.from_names("CADB"), ResizeRule(6, 9, 0.8)),
    ]
    found = np.concatenate(list(Ensemble(members).stream(range(30), NumberedImages([]).image)))
    np.testing.assert_allclose(found, (first + second) / 2, rtol=1e-6)


@pytest.mark.parametrize(("names", "cause"), [("ab", "has 2 classes"), ("abx", "'x'")])
def test_members_with_other_classes_are_refused(names, cause):
    members = [Table(None, Labels.from_names("abc")), Table(None, Labels.from_names(names))]
    with pytest.raises(InputError, match=f"odel 2 of the ensemble.*{cause}"):
        Ensemble(members)


@pytest.mark.parametrize(("crops", "batch_size"), [(10, 25), (10, 4), (144, 50), (144, 300)])
def test_each_photo_gets_the_mean_over_its_own_crops(crops, batch_size):
    class Corner(Table):
        def __call__(self, images):
            assert len(images) <= batch_size
            return images[:, 0, 0] / 255

    photos = list(np.random.default_rng(0).integers(0, 256, (5, 20, 30, 3), dtype=np.uint8))
    model = Corner(None, numbered(3), ResizeRule(14, 14))
    ensemble = Ensemble(model, crops=crops, batch_size=batch_size)

    expected = [views(photo, model.resize_rule, crops)[:, 0, 0].mean(0) / 255 for photo in photos]
    found = np.concatenate(list(ensemble.stream(photos, np.asarray)))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    np.testing.assert_array_equal(ensemble(photos[3]), found[3])


def test_other_counts_of_crops_are_refused():
    with pytest.raises(InputError, match="Received 5"):
        Ensemble(Table(None, numbered(2)), crops=5)


def test_a_warning_from_reading_a_photo_reaches_the_caller():
    def read(index):
        get_logger("nin_keras.test").warning("dark")
        return NumberedImages([]).image(index)

    with collecting_warnings() as warnings:
        list(Ensemble(Table(np.eye(2), numbered(2))).stream(range(2), read))
    assert warnings.messages == ["dark"]


def test_reading_stays_one_batch_ahead():
    split = NumberedImages(np.zeros(1000))
    model = Table(np.ones((1000, 2)) / 2, numbered(2))
    is_ahead = threading.Event()

    def read(index):
        if index:
            is_ahead.set()
        return split.image(index)

    batches = Ensemble(model, crops=144, batch_size=32).stream(range(1000), read)
    next(batches)
    assert is_ahead.wait(60)  # closing cancels a read that has not begun
    batches.close()
    assert sorted(split.reads) == [0, 1]


def test_144_crops_need_no_more_memory_for_more_photos():
    def peak(photos):
        model = Table(np.ones((photos, 2)) / 2, numbered(2), ResizeRule(64, 64))
        tracemalloc.start()
        evaluate(model, NumberedImages(np.zeros(photos, int)), model.labels, crops=144)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    one_photos_views = 144 * 64 * 64 * 3
    assert one_photos_views < peak(60) < 6 * one_photos_views


def test_an_unknown_class_is_refused_before_any_image_is_read():
    split = NumberedImages(np.array([0, 1]))
    with pytest.raises(InputError, match="'z'"):
        evaluate(Table(None, Labels.from_names("ab")), split, Labels.from_names("az"))
    assert split.reads == []


@pytest.mark.parametrize(
    ("images", "score", "cause"),
    [(0, 0.5, "no images"), (1, np.nan, "not finite"), (1, -3.0, "not probabilities")],
)
def test_what_has_no_accuracy_is_refused(images, score, cause):
    model = Table(np.full((1, 2), score), numbered(2))
    with pytest.raises(InputError, match=cause):
        evaluate(model, NumberedImages(np.zeros(images, int)), model.labels)
