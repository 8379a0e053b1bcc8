import numpy as np
import pytest

from nin_keras.evaluation import Evaluation
from nin_keras.evaluation.statistics import interval
from nin_keras.labels import numbered_labels
from trainers.report.findings import TOO_FEW
from trainers.tasks.classification.report import findings as of_classifier
from trainers.tasks.detection import findings as of_detector


def findings(scores, classes):
    return (
        of_detector.assess(scores) if "map50" in scores else of_classifier.assess(scores, classes)
    )


def classifier(matrix, score=None):
    """Scores from a confusion matrix. By default, every answer's score is the accuracy."""
    matrix = np.array(matrix)
    targets, answers = (
        np.repeat(axis.ravel(), matrix.ravel()) for axis in np.indices(matrix.shape)
    )
    scores = np.full((len(targets), 1), score or np.mean(targets == answers))
    return Evaluation(numbered_labels(len(matrix)), targets, answers[:, None], scores).to_json()


def detector(objects, *precisions, recall=0.7, empty=50, alarms=1):
    rows = [{"label": str(n), "objects": objects, "ap50": ap} for n, ap in enumerate(precisions)]
    rows = [row | {"recall": 0.7 if n else recall} for n, row in enumerate(rows)]
    map50 = np.mean(precisions)
    best = {"min_score": 0.35, "f1": 0.75, "precision": 0.8, "recall": 0.7}
    scores = {"images": 20, "map50": map50, "best_threshold": best, "per_class": rows}
    scores["map50_interval"] = interval(map50, objects * len(rows))
    return scores | {"background": {"images": empty, "with_boxes": alarms}}


@pytest.mark.parametrize(
    ("scores", "verdict", "failed"),
    [
        (classifier([[480, 20], [20, 480]]), "Good model", []),
        (classifier([[90, 10], [12, 88]]), "Fair model", []),
        (classifier([[92, 8], [8, 92]]), "Probably a good model", []),
        (classifier([[280, 220], [220, 280]]), "Weak model", []),
        (classifier([[880, 20], [50, 50]]), "Weak model", ["A class fails"]),
        (classifier([[900, 0], [100, 0]]), "No better than guessing", []),
        (
            classifier([[55, 45], [47, 53]]),
            "No better than guessing, as far as these images show",
            [],
        ),
        (classifier([[4, 0], [0, 4]]), TOO_FEW, ["Few validation images: 8"]),
        (classifier([[3, 2], [2, 3]]), TOO_FEW, ["Few validation images: 10"]),
        (classifier([[30, 0], [0, 30]]), "Good model", ["Few validation images: 60"]),
        (
            classifier([[200, 0, 0], [0, 200, 0], [6, 0, 4]]),
            "Good model, but a class fails",
            ["A class fails"],
        ),
        (
            classifier([[200, 0, 0], [0, 200, 0], [35, 0, 65]]),
            "Good model, but a class fails",
            ["A class fails"],
        ),
        (classifier([[85, 15, 0], [15, 85, 0], [1, 0, 1]]), "Fair model", []),
        (
            classifier([[95, 5], [0, 0]]),
            "Only one class has validation images, too few to tell",
            [],
        ),
        (
            classifier([[170, 30], [30, 170]], 0.99),
            "Fair model",
            ["Scores are too high to read as probabilities"],
        ),
        (
            classifier([[99, 1], [1, 99]], 0.7),
            "Good model",
            ["Scores are too low to read as probabilities"],
        ),
        (detector(100, 0.9, 0.8), "Good detector", []),
        (detector(100, 0.02, 0.05), "The detector finds almost nothing", []),
        (
            detector(10, 0.9, 0.3, 0.2),
            "Weak detector",
            ["Few validation objects: 30", "2 classes fail"],
        ),
        (
            detector(100, 0.9, 0.8, recall=0.1),
            "Good detector, but the minimum score loses a class",
            ["The minimum score loses a class"],
        ),
        (
            detector(100, 0.9, 0.8, alarms=15),
            "Good detector",
            ["False alarms on 15 of 50 photos with no objects"],
        ),
        (
            detector(100, 0.9, 0.8, empty=3),
            "Good detector",
            ["False alarms on other scenes are not known"],
        ),
        (detector(4, 1.0, 1.0), TOO_FEW, ["Few validation objects: 8"]),
    ],
)
def test_there_is_always_a_verdict_and_no_problem_is_invented(scores, verdict, failed):
    found = findings(scores, classes=2)
    assert found.verdict.headline == verdict
    assert [check.headline for check in found.checks if not check.passed] == failed
    assert found.verdict.passed == verdict.endswith(("ood model", "air model", "ood detector"))


def test_the_worst_classes_are_named_first():
    check = findings(detector(100, 0.4, 0.9, 0.1, 0.3, 0.2, 0.45), classes=6).checks[1]
    assert ([name for name, _ in check.classes], check.more) == (["2", "4", "3"], 2)


@pytest.mark.parametrize(
    ("groups", "min_score", "advice"),
    [
        ([(0.55, 100, 100), (0.75, 780, 20)], 0.6, "answers 80.0% of the images, and 97.5% of"),
        ([(0.55, 200, 200), (0.85, 540, 60)], 0.6, "answers 60.0% of the images, and 90.0% of"),
        ([(0.55, 560, 340), (0.99, 100, 0)], None, "No minimum score clearly helps"),
        ([(0.3, 990, 10)], None, "No minimum score is needed: 99.0%"),
    ],
)
def test_the_lowest_threshold_that_pays_is_recommended(groups, min_score, advice):
    """Each group is a score, and how many answers with it are right and wrong."""
    rows = [(score, n < right) for score, right, wrong in groups for n in range(right + wrong)]
    scores, right = np.array(rows).T
    targets = np.arange(len(rows)) % 2
    answers = np.where(right, targets, 1 - targets)
    evaluation = Evaluation(numbered_labels(2), targets, answers[:, None], scores[:, None])
    found = findings(evaluation.to_json(), classes=2)
    assert found.min_score == min_score
    assert advice in found.advice
