import numpy as np
import pytest

from nin_keras.evaluation import Evaluation
from nin_keras.labels import numbered_labels
from trainers.report.findings import findings


def classifier(matrix, score=None):
    """Scores from a confusion matrix. By default, every answer's score is the accuracy."""
    matrix = np.array(matrix)
    targets, answers = (
        np.repeat(axis.ravel(), matrix.ravel()) for axis in np.indices(matrix.shape)
    )
    scores = np.full((len(targets), 1), score or np.mean(targets == answers))
    return Evaluation(numbered_labels(len(matrix)), targets, answers[:, None], scores).to_json()


def detector(objects, *precisions):
    rows = [{"label": str(n), "objects": objects, "ap50": ap} for n, ap in enumerate(precisions)]
    return {"images": 20, "map50": np.mean(precisions), "per_class": rows}


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (classifier([[90, 10], [12, 88]]), []),
        (classifier([[900, 0], [100, 0]]), ["No better than chance"]),
        (classifier([[55, 45], [47, 53]]), ["No better than chance, as far as these images show"]),
        (classifier([[17, 1], [1, 16]]), ["Too few validation images to tell: 35"]),
        (classifier([[200, 0, 0], [0, 200, 0], [6, 0, 4]]), ["A class fails"]),
        (classifier([[200, 0, 0], [0, 200, 0], [35, 0, 65]]), ["A class fails"]),
        (classifier([[90, 10, 0], [10, 90, 0], [1, 0, 1]]), []),
        (classifier([[95, 5], [0, 0]]), []),
        (classifier([[80, 20], [20, 80]], 0.99), ["Scores are too high to read as probabilities"]),
        (classifier([[95, 5], [5, 95]], 0.7), ["Scores are too low to read as probabilities"]),
        (detector(100, 0.9, 0.8), []),
        (detector(100, 0.02, 0.05), ["The detector finds almost nothing"]),
        (detector(10, 0.9, 0.3, 0.2), ["Too few validation images to tell: 20", "2 classes fail"]),
    ],
)
def test_each_problem_is_found_and_none_is_invented(scores, expected):
    assert [finding.headline for finding in findings(scores)] == expected


def test_the_worst_classes_are_named_first():
    [finding] = findings(detector(100, 0.4, 0.9, 0.1, 0.3, 0.2, 0.45))
    assert ([name for name, _ in finding.classes], finding.more) == (["2", "4", "3"], 2)
