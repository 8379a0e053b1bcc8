import base64
import io
from dataclasses import dataclass, field
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix as reference_matrix

import nin_keras
from nin_keras.evaluation import Evaluation, rank
from nin_keras.labels import Labels
from trainers.report.charts import Axis, learning_curves
from trainers.report.final_score import final_score_reasons
from trainers.tasks.classification.report.charts import budget_charts
from trainers.tasks.classification.report.confusion import class_rows, confusion_matrix
from trainers.tasks.classification.report.page import write_report

MARKUP = '<script>alert("x")</script>\'"><img src=x>&amp;{{ 7 * 7 }}'
VOID = ("img", "meta")


class Page(HTMLParser):
    """The text and the elements of each section."""

    def __init__(self, html):
        super().__init__()
        self.text, self.elements, self._open, self._section = {}, {}, [], "top"
        self.feed(html)
        self.text = {section: " ".join(words) for section, words in self.text.items()}
        assert self._open == []

    def handle_starttag(self, tag, attributes):
        self._section = dict(attributes)["id"] if tag == "section" else self._section
        self.elements.setdefault(self._section, []).append((tag, dict(attributes)))
        self._open += [tag] * (tag not in VOID)

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.text.setdefault(self._section, []).extend(data.split())

    def pictures(self, section):
        uris = [found["src"] for tag, found in self.elements[section] if tag == "img"]
        return [Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))) for uri in uris]


@dataclass
class NumberedImages:
    names: dict = field(default_factory=dict)

    def image(self, index):
        return np.full((28, 28, 3), (*divmod(index, 256), 0), np.uint8)

    def name(self, index):
        return self.names.get(index, f"photos/{index}.jpg")


def scored(names, images=60, skill=1.0, seed=0):
    random = np.random.default_rng(seed)
    targets = random.integers(len(names), size=images)
    odds = np.exp(random.normal(size=(images, len(names))) + skill * np.eye(len(names))[targets])
    labels = Labels(tuple(f"id{index}" for index in range(len(names))), tuple(names))
    return Evaluation(labels, targets, *rank(odds / odds.sum(axis=1, keepdims=True)))


def numbered(count):
    return [f"class {index}" for index in range(count)]


def epoch(number, **changes):
    row = {"epoch": number, "loss": 2 / number, "top1": 0.5, "learning_rate": 0.1}
    return row | {"val_loss": 3 / number, "val_top1": 0.4 + number / 10} | changes


def cut(module, latency_ms, probe_top1, **changes):
    row = {"last_module": module, "image_size": 128, "latency_ms": latency_ms, "size_mb": 1.5}
    return row | {"probe_top1": probe_top1, "fits": latency_ms < 5, "chosen": False} | changes


BUDGET = {
    "max_latency_ms": 5.0,
    "max_size_mb": None,
    "cpu": "Some CPU",
    "candidates": [cut("3b", 2, 0.7), cut("4c", 4, 0.8, chosen=True), cut("5b", 9, None)],
}
PHONE = {
    "quantization": "int8",
    "size_bytes": 71_000,
    "latency_ms": 0.25,
    "cpu": "Some CPU",
    "passed": True,
    "warnings": [],
    "worst_layers": [],
    "images": 60,
    "agreement": 0.975,
    "top1": 0.811,
    "top5": 0.955,
    "keras_top1": 0.822,
    "keras_top5": 0.966,
    "phone_resize_top1": 0.733,
}
DATA = {"source": "photos", "classes": 3, "train_images": 240, "left_out": []}


@pytest.fixture(scope="module")
def without_maps():
    return nin_keras.NIN(variant="small", head="dense")


@pytest.fixture
def render(tmp_path, without_maps):
    def run(evaluation, *, model=without_maps, title="run", split=None, **changes):
        metrics = {"settings": {"arch": "nin", "drops": [0.5]}, "steps": 9, "seconds": 3.0}
        metrics |= {"history": [epoch(1), epoch(2)], "parameters": 100}
        metrics |= {"keras": evaluation.to_json()}
        write_report(
            tmp_path / "report.html",
            title=title,
            metrics=metrics | {"data": DATA, "tflite": PHONE} | changes,
            model=model,
            split=split or NumberedImages(),
            evaluation=evaluation,
        )
        return Page((tmp_path / "report.html").read_text("utf-8"))

    return run


def test_users_text_stays_text_and_the_page_loads_nothing(render):
    names = [MARKUP, "قطة", "がっこう", "🐈", "caf\udce9"]
    page = render(
        scored(names),
        title=MARKUP,
        split=NumberedImages(dict.fromkeys(range(60), MARKUP)),
        data=DATA | {"source": MARKUP, "left_out": [MARKUP]},
        tflite=PHONE | {"warnings": [MARKUP], "worst_layers": [{"layer": MARKUP, "error": 0.1}]},
        settings={"weights": MARKUP},
        warnings=[MARKUP],
    )

    for section in ("top", "phone", "classes", "confusion", "mistakes", "left-out", "settings"):
        assert MARKUP in page.text[section]
    assert all(name in page.text["classes"] for name in [*names[:4], "caf\\udce9"])
    for tag, attributes in (found for part in page.elements.values() for found in part):
        assert tag not in ("script", "link")
        assert attributes.get("src", "data:").startswith("data:")
        assert attributes.get("href", "#").startswith("#")


def test_every_warning_opens_the_page_once_beside_the_verdict_and_the_checks(render):
    evaluation, leak = scored(numbered(3), images=300, skill=20), f"Leaked:\n  {MARKUP}"
    phone = PHONE | {"warnings": ["Slow.", "Old."]}
    text = render(evaluation, warnings=[leak, "Slow.", "Old."], tflite=phone).text["top"]
    assert f"Warning. Leaked: {MARKUP} Warning. Slow. Warning. Old. Keras top-1" in text
    for part in ("Good model.", "Use a minimum score of 0.5:", "No class is clearly behind"):
        assert part in text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"average_decay": 0.99}, ["an average", "afresh"]),
        ({"average_decay": 0.99, "keep_best": True}, ["best epoch"]),
        ({"frozen_statistics": True, "unknown": True}, ["class unknown"]),
        ({"frozen_statistics": True, "precision": "bfloat16"}, ["not in bfloat16"]),
    ],
)
def test_only_what_this_run_did_explains_its_final_score(settings, expected):
    reasons = final_score_reasons({"settings": settings}, has_batch_norm=True)
    assert all(part in reason for part, reason in zip(expected, reasons, strict=True))


def test_a_stretching_model_of_few_classes_has_one_phone_figure(render):
    model = nin_keras.NIN(variant="small", classes=5, input_shape=(16, 32, 3), stretch=True)
    page = render(scored(numbered(5)), model=model, calibration={"refitted": True})
    assert "the TFLite figure is the app's" in page.text["top"]
    assert "73.3%" not in page.text["phone"]
    assert "top-5" not in " ".join(page.text.values()).lower()
    assert "The last epoch scored 60.0%" in page.text["curves"]
    assert "fitted again" in page.text["curves"]
    # The photos are nearly black, so a part that the map did not cover would stay so.
    assert all(np.array(picture).sum(-1).min() > 25 for picture in page.pictures("maps"))


def test_findings_thresholds_and_the_unknown_class_are_shown(render):
    probabilities = np.repeat([[0.9, 0.05, 0.05], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]], [70, 8, 2], 0)
    probabilities[:30] = [0.05, 0.9, 0.05]
    labels = Labels.from_names(["cat", MARKUP]).with_unknown()
    targets = np.repeat([1, 0, 1], [30, 40, 10])

    text = render(Evaluation(labels, targets, *rank(probabilities))).text

    assert "Few validation images: 80." in text["top"]
    assert "0.6 97.5% 89.7% 81.0–94.7% 0.7 87.5% 100.0% 94.8–100.0%" in text["thresholds"]
    assert "0.95 0.0% – 0.99" in text["thresholds"]
    assert "called unknown 80 2.5%" in text["unknown"]
    assert "ignores unknown 80 90.0%" in text["unknown"]
    assert "cat 40 100.0% 91.2–100.0% 83.3% 70.4–91.3%" in text["classes"]
    assert "not shown" not in text["classes"]
    assert f"unknown cat 40 {MARKUP} 8 30 2 Labelled" in text["confusion"]


def test_the_worst_mistakes_are_the_surest_wrong_answers(render):
    evaluation = scored(numbered(4))
    wrong = [i for i in range(60) if evaluation.ranked[i, 0] != evaluation.targets[i]]
    expected = sorted(wrong, key=lambda index: -evaluation.scores[index, 0])[:18]

    page = render(evaluation)

    assert [picture.getpixel((0, 0))[1] for picture in page.pictures("mistakes")] == expected
    answer, label = evaluation.ranked[expected[0], 0], evaluation.targets[expected[0]]
    score = evaluation.scores[expected[0], 0]
    caption = f"class {answer} {score:.1%} labelled class {label} photos/{expected[0]}.jpg"
    assert caption in page.text["mistakes"]
    assert "maps" not in page.text


def test_a_perfect_model_has_maps_of_every_class_and_no_mistakes(render):
    model = nin_keras.NIN(variant="small", classes=3)
    page = render(scored(numbered(3), skill=20), model=model)
    assert (len(page.pictures("maps")), len(page.pictures("mistakes"))) == (6, 0)
    assert [page.text["maps"].count(name) for name in numbered(3)] == [2, 2, 2]


def test_keras_stands_beside_tflite_with_what_went_wrong(render):
    failed = {"passed": False, "worst_layers": [{"layer": "conv2", "error": 0.31}]}
    page = render(scored(numbered(10)), tflite=PHONE | failed)
    assert "Keras 82.2% 70.1–89.4% 96.6% 88.6–99.1% TFLite, int8 81.1%" in page.text["phone"]
    assert "as MediaPipe does 73.3%" in page.text["phone"]
    assert "conv2 31.0%" in page.text["phone"]
    assert "No TFLite file was written" in page.text["top"]


def test_a_budget_says_what_was_chosen_and_where_it_was_timed(render):
    text = render(scored(numbered(2)), budget=BUDGET).text["budget"]
    assert "after module 4c and takes 128 px, to stay within 5 ms." in text
    assert "measured on this machine (Some CPU)" in text
    assert "5b 128 px 9.00 ms 1.5 MB – over" in text
    latency, size = budget_charts(BUDGET, "top1", "Top-1")
    assert (latency.limit, size.limit) == (5, None)
    drawn = {series.name: series.points[0].x for series in latency.series}
    assert drawn == {"fits": 2, "chosen: 4c at 128 px": 4}


def test_compression_has_a_table_and_curves_by_stage(render):
    plain = {"top1": 0.9, "agreement": 0.99, "size_bytes": 6e6, "latency_ms": 12}
    stages = [
        plain | {"stage": name, "gzip_bytes": size}
        for name, size in [("int8", 5e6), ("prune", 4e6), ("qat", 2e6)]
    ]
    history = [
        epoch(number, stage=name, step=step)
        for number, name, step in [
            (1, "prune", 6),
            (2, "prune", 10),
            (1, "qat", 16),
            (2, "qat", 20),
        ]
    ]
    page = render(scored(numbered(2)), history=history, stages=stages)
    assert "prune 90.0% 79.9–95.3% 99.0% 6.0 MB 4.0 MB 12.0 ms" in page.text["stages"]
    assert "2.0 MB 40.0% of plain int8's" in page.text["top"]
    assert "Keras, before compression 82.2%" in page.text["phone"]
    assert "start prune qat End of stage" in page.text["curves"]
    assert "Epoch 1 of qat: 2" in page.text["curves"]
    _, loss = learning_curves(history, {"top1": "Top-1"})
    assert [loss.x.position(point.x) for point in loss.series[0].points] == [30, 50, 80, 100]


def test_a_run_without_history_has_no_curves(render):
    assert "curves" not in render(scored(numbered(2)), history=[]).text


def test_a_thousand_classes_make_a_small_page(render, tmp_path):
    page = render(scored(["crane", "crane", *numbered(998)], images=5000))
    assert "crane (id1)" in page.text["classes"]
    assert (tmp_path / "report.html").stat().st_size < 600_000


@pytest.mark.parametrize("classes", [2, 7, 20, 21, 300])
def test_the_matrix_and_the_class_rows_match_scikit_learn(classes):
    evaluation = scored(numbered(classes), images=400, seed=classes)
    whole = reference_matrix(evaluation.targets, evaluation.ranked[:, 0], labels=range(classes))
    mistakes = whole - np.diag(whole.diagonal())

    matrix = confusion_matrix(evaluation)

    shown = matrix.classes
    assert len(shown) == min(classes, 20)
    np.testing.assert_array_equal(np.array(matrix.counts)[:, :20], whole[np.ix_(shown, shown)])
    np.testing.assert_array_equal(np.sum(matrix.counts, axis=1), whole[shown].sum(axis=1))
    assert mistakes[np.ix_(shown, shown)].max() == mistakes.max()
    for row in class_rows(evaluation):
        index, taken_for = row["index"], row["taken_for"]
        assert row["top1"] == whole[index, index] / whole[index].sum()
        assert (taken_for.images if taken_for else 0) == mistakes[index].max()


@pytest.mark.parametrize("seed", range(5))
def test_an_axis_holds_any_values_between_a_few_ticks(seed):
    random = np.random.default_rng(seed)
    for _ in range(200):
        values = random.random(random.integers(1, 4)) * 10.0 ** random.integers(-6, 6)
        axis = Axis.around(values.tolist(), str, least_step=1e-9)
        assert 2 <= len(axis.ticks) <= 7
        assert all(0 <= axis.position(value) <= 100 for value in values)


def test_curves_skip_what_an_epoch_did_not_measure():
    history = [epoch(1, val_loss=float("nan")), epoch(2, val_loss=None), epoch(3)]
    _, loss = learning_curves(
        history, {"top1": "Top-1"}
    )  # and no chart of a rate that never changes
    training, validation = loss.series
    assert [point.x for point in training.points] == [1, 2, 3]
    assert [(point.x, point.y) for point in validation.points] == [(3, 1)]
