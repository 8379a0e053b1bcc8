import hashlib
import io
import json
import zipfile

import numpy as np
import pytest
import tensorflow as tf

from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from tests.converting import convert_function
from tflite import metadata_schema, task_metadata
from tflite.classification.exporting import ClassifierExport
from tflite.graph import Graph
from tflite.runtime import TFLitePredictor

LABELS = Labels(("n1", "n2", "n3"), ("crane", "crane", "two\nlines 猫"))
RULE = ResizeRule(4, 6, 0.875)
IMAGES = np.full((1, 4, 6, 3), (0, 51, 255), np.uint8)


@pytest.fixture(scope="module")
def content():
    return convert_function(lambda images: tf.reduce_mean(images, (1, 2)), LABELS, RULE, "none")


def with_files(content, files):
    file = io.BytesIO(Graph(content).serialize())
    with zipfile.ZipFile(file, "a") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return file.getvalue()


def test_ids_names_and_the_resize_rule_come_back(content):
    predictor = TFLitePredictor(content)
    assert (predictor.labels, predictor.resize_rule) == (LABELS, RULE)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert archive.read("labels.txt").decode() == "crane\ncrane\ntwo lines 猫\n"


def test_given_labels_name_numbered_classes_and_rename_no_others(content):
    given, bare = Labels.from_names("abc"), Graph(content)
    bare.model.metadata = []
    assert TFLitePredictor(bare.serialize(), labels=given, input_range=(0, 255)).labels == given
    assert TFLitePredictor(content, labels=Labels.from_names(LABELS.names)).labels == LABELS
    with pytest.raises(InputError, match="its own class names"):
        TFLitePredictor(content, labels=given)


def test_a_file_from_elsewhere_gets_its_own_labels_and_normalisation(content, monkeypatch):
    options = metadata_schema.NormalizationOptions(mean=127.5, std=127.5)
    monkeypatch.setattr(metadata_schema, "NormalizationOptions", lambda **_: options)
    content = task_metadata.with_metadata(Graph(content), ClassifierExport.interface, LABELS, RULE)
    monkeypatch.undo()
    predictor = TFLitePredictor(with_files(content, {"labels.txt": "\ufeffa\r\nb\r\nc"}))
    assert (predictor.labels.names, predictor.resize_rule) == (("a", "b", "c"), ResizeRule(4, 6))
    np.testing.assert_allclose(predictor(IMAGES), [[-1, -0.6, 1]], atol=1e-6)
    with pytest.raises(InputError, match="from -1 to 1, which are not probabilities"):
        predictor.predict(IMAGES[0])


def test_a_range_may_repeat_the_files_metadata_and_not_contradict_it(content):
    assert TFLitePredictor(content, input_range="0,255")(IMAGES).tolist() == [[0, 51, 255]]
    with pytest.raises(InputError, match=r"from 0 to 255\. Drop or correct `input_range=-1,1`"):
        TFLitePredictor(content, input_range=(-1, 1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "is not a TFLite file"),
        (lambda content: b"PK\3\4 a Keras archive", "is not a TFLite file"),
        (lambda content: content[:300], "does not load"),
        (lambda content: content[:-60], "damaged metadata"),
        (lambda content: with_files(content, {"classifier.json": "{"}), "damaged metadata"),
        (lambda c: with_files(c, {"classifier.json": json.dumps({"format": 5})}), "Upgrade"),
        (lambda content: with_files(content, {"labels.txt": "a\nb\n"}), "3 classes, but .* 2"),
    ],
)
def test_a_damaged_file_is_refused_by_name(content, tmp_path, damage, message):
    (tmp_path / "bad.tflite").write_bytes(damage(content))
    with pytest.raises(InputError, match=f"bad.tflite.*{message}"):
        TFLitePredictor(tmp_path / "bad.tflite")


def test_any_damage_is_refused_or_changes_nothing(content):
    expected, refused = TFLitePredictor(content)(IMAGES), 0
    flips = [bytes([byte ^ 1 << at % 8]) for at, byte in enumerate(content)]
    blocks = [(at, bytes(64)[: len(content) - at]) for at in range(0, len(content), 32)]
    damages = [*enumerate(flips), *blocks]
    end_of_model = content.index(b"PK\3\4")
    for at, replacement in damages:
        damaged = content[:at] + replacement + content[at + len(replacement) :]
        try:
            predictor = TFLitePredictor(damaged)
        except InputError:
            refused += 1
            continue
        # Such as the archive's dates.
        assert damaged[:end_of_model] == content[:end_of_model]
        assert (predictor.labels, predictor.resize_rule) == (LABELS, RULE)
        np.testing.assert_array_equal(predictor(IMAGES), expected)
    assert refused > 0.9 * len(damages)


def test_the_checksum_is_that_of_all_before_the_archive(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        stored = json.loads(archive.read("classifier.json"))
    assert (stored["format"], stored["task"]) == (1, "classification")
    assert stored["sha256"] == hashlib.sha256(content[: content.index(b"PK\3\4")]).hexdigest()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:512] + bytes(64) + content[576:], "checksum"),
        (lambda content: content[:-64] + bytes(64), "damaged metadata"),
    ],
)
def test_every_command_checks_the_file(command, content, tmp_path, damage, message):
    (tmp_path / "bad.tflite").write_bytes(damage(content))
    photo = "tests/contract/stored/shapes/val/0.png"
    for line in [
        ["predict", photo],
        ["evaluate", "--data=sample"],
        ["benchmark"],
        ["detector", "predict", photo],
    ]:
        outcome = command(*line, f"--model={tmp_path}/bad.tflite")
        assert outcome.status == 2
        assert message in outcome.stderr


def test_a_file_without_a_checksum_that_fails_as_it_runs_is_refused():
    def function(images):
        return tf.gather(tf.eye(3), tf.cast(images[:, 0, 0, 2], tf.int32))

    graph = Graph(convert_function(function, LABELS, RULE, "none"))
    graph.model.metadata = []
    with pytest.raises(InputError, match="does not run in LiteRT"):
        TFLitePredictor(graph.serialize(), input_range=(0, 255))(IMAGES)


def test_a_file_without_a_checksum_that_has_lost_its_metadata_is_refused(content):
    graph = Graph(content)
    graph.model.metadata[0].buffer = 0
    with pytest.raises(InputError, match="damaged metadata"):
        TFLitePredictor(graph.serialize())


def test_a_file_that_is_no_classifier_is_refused():
    with pytest.raises(InputError, match="not an image classifier"):
        TFLitePredictor(convert_function(lambda images: images + 1, LABELS, RULE, "none"))


def test_asking_for_absent_class_maps_names_the_flag(content):
    with pytest.raises(InputError, match="`class_maps=True`"):
        TFLitePredictor(content).class_maps(IMAGES)
