"""Multi-label scores against scikit-learn's, and the objective's fits against known answers."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from nin_keras.evaluation import MultiLabelEvaluation
from nin_keras.evaluation.label_sets import mean_scores
from nin_keras.evaluation.objectives import MULTI_LABEL
from nin_keras.evaluation.objectives.objective import INVERSE_REGULARIZATION
from nin_keras.labels import numbered_labels

RATES = np.array([0.5, 0.3, 0.1])


def drawn(seed, images=200):
    random = np.random.default_rng(seed)
    truth = (random.random((images, 3)) < RATES).astype(np.uint8)
    return truth, expit(random.normal(2.0 * truth - 1))


@pytest.mark.parametrize("levels", [4, 256, 1e9])
@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_scikit_learns_with_ties_too(seed, levels):
    truth, scores = drawn(seed)
    scores = np.rint(scores * levels) / levels
    found = MultiLabelEvaluation(numbered_labels(3), truth, scores).to_json()

    precision, recall, f1, images = metrics.precision_recall_fscore_support(truth, scores >= 0.5)
    ap = metrics.average_precision_score(truth, scores, average=None)
    columns = {"ap": ap, "precision": precision, "recall": recall, "f1": f1, "images": images}
    for key, wanted in columns.items():
        assert [row[key] for row in found["per_class"]] == pytest.approx(wanted, abs=1e-12)
    means = {"map": pytest.approx(ap.mean()), "f1": pytest.approx(f1.mean())}
    assert {key: found[key] for key in means} == means
    assert MULTI_LABEL.score(MULTI_LABEL.marks(truth, logit(scores), logits=True)) == means
    assert found["exact"] == metrics.accuracy_score(truth, scores >= 0.5)


def test_a_resample_is_scored_as_its_repeated_images_are():
    truth, scores = drawn(0)
    counts = np.random.default_rng(0).integers(0, 3, len(truth))
    repeated = truth.repeat(counts, 0), scores.repeat(counts, 0)
    f1 = metrics.f1_score(repeated[0], repeated[1] >= 0.5, average="macro")
    wanted = [metrics.average_precision_score(*repeated), f1]
    assert mean_scores(truth, scores, counts[None])[:, 0] == pytest.approx(wanted)


def test_a_label_with_no_images_is_in_no_mean():
    truth, scores = drawn(0)
    truth[:, 1] = 0
    found = MultiLabelEvaluation(numbered_labels(3), truth, scores)
    assert found.map == pytest.approx(
        metrics.average_precision_score(truth[:, ::2], scores[:, ::2])
    )
    assert [row["id"] for row in found.per_class()] == ["0", "2"]


def test_the_intervals_cover_the_true_scores():
    truth, scores = drawn(99, 100_000)
    ap = metrics.average_precision_score(truth, scores, average=None)
    f1 = metrics.f1_score(truth, scores >= 0.5, average=None)
    covered = []
    for seed in range(40):
        found = MultiLabelEvaluation(numbered_labels(3), *drawn(seed)).to_json()
        ends = [x[key] for x in (found, found["per_class"][1]) for key in x if "_interval" in key]
        pairs = zip(
            [*ends[:2], ends[3], ends[-1]], [ap.mean(), f1.mean(), ap[1], f1[1]], strict=True
        )
        covered.append([low <= true <= high for (low, high), true in pairs])
    assert (np.mean(covered, 0) >= 0.85).all()


def test_the_probe_is_a_balanced_logistic_regression_for_each_label():
    truth, random = drawn(0)[0], np.random.default_rng(0)
    features = (truth @ random.normal(size=(3, 8)) + random.normal(5, 1, (200, 8))).astype("f4")
    kernel, bias = MULTI_LABEL.probe(features, np.pad(truth, [(0, 0), (0, 1)]), 4)

    inputs = (features - features.mean(0)) / (features - features.mean(0)).std()
    for label, column in enumerate(truth.T):
        peer = LogisticRegression(C=INVERSE_REGULARIZATION / 8, class_weight="balanced")
        wanted = peer.fit(inputs, column).decision_function(inputs)
        np.testing.assert_allclose(features @ kernel[:, label] + bias[label], wanted, atol=0.05)
    assert (features @ kernel[:, 3] + bias[3] < 0).all()


def test_after_calibration_one_threshold_is_about_the_best_for_every_label():
    def distorted(seed):
        truth, scores = drawn(seed, 3000)
        return truth, logit(scores) * [3, 1, 0.5] + [4, -2, 1]

    gain, shift, record = MULTI_LABEL.calibration(*distorted(0)[::-1])

    # The true log odds are twice the undistorted logit, plus those of the label's rate.
    assert gain == pytest.approx([2 / 3, 2, 4], rel=0.15)
    truth, logits = distorted(1)
    for label, threshold in enumerate(record["thresholds"]):
        own = logits[:, label] * gain[label] + shift[label]
        precision, recall, _ = metrics.precision_recall_curve(truth[:, label], own)
        best = np.max(2 * precision * recall / (precision + recall + 1e-9))
        assert metrics.f1_score(truth[:, label], own >= 0) > best - 0.02
        assert expit(own + logit(threshold)).mean() == pytest.approx(RATES[label], abs=0.02)


def test_only_a_small_move_across_the_threshold_is_a_near_tie():
    before = np.array([[0.52, 0.9], [0.52, 0.9], [0.9, 0.1]])
    after = np.array([[0.48, 0.6], [0.48, 0.4], [0.1, 0.1]])
    assert MULTI_LABEL.near_ties(before, after, 1.5).tolist() == [True, False, False]


def test_an_interval_holds_its_score_with_many_rare_labels():
    random = np.random.default_rng(0)
    truth, scores = random.random((200, 100)) < 0.02, random.random((200, 100))
    found = MultiLabelEvaluation(numbered_labels(100), truth.astype(np.uint8), scores).to_json()
    for key in ("map", "f1"):
        low, high = found[f"{key}_interval"]
        assert low < found[key] < high
