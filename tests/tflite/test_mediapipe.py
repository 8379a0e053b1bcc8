"""Our files in the real client."""

import numpy as np
import pytest
import tensorflow as tf

import nin_keras
from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule, phone_resize
from tests.converting import convert_function
from tflite.converter import convert
from tflite.lowering import QUANTIZATIONS
from tflite.runtime import TFLitePredictor

RANDOM = np.random.default_rng(0)
SIZES = [(6, 8), (3, 5), (40, 30), (97, 211), (480, 640)]
NOISE = [RANDOM.integers(0, 256, (*size, 3), np.uint8) for size in SIZES]


@pytest.fixture(scope="module")
def photos(colour_data):
    return [colour_data.validation.image(index) for index in range(len(colour_data.validation))]


@pytest.fixture(scope="module")
def googlenet(photos):
    model = nin_keras.GoogLeNet(classes=4, input_shape=(30, 30, 3), last_module="3a")
    return convert(model, "int8", photos)


@pytest.fixture(scope="module")
def seen(mediapipe, colour_model, photos, googlenet):
    model = colour_model()
    # Its scores are the pixels that it received.
    mirror = convert_function(
        lambda images: tf.reshape(images, (1, -1)) + 1,
        Labels.from_names(map(str, range(6 * 8 * 3))),
        ResizeRule(6, 8),
        "none",
    )
    jobs = {mode: (convert(model, mode, photos), photos) for mode in QUANTIZATIONS}
    jobs["mirror"] = mirror, NOISE
    jobs["maps"] = convert(model, "none", class_maps=True), photos
    jobs["googlenet"] = googlenet, [photos[0][:30, :30].copy()]
    return dict(zip(jobs, mediapipe(*jobs.values()), strict=True))


@pytest.mark.parametrize("mode", [*QUANTIZATIONS, "maps"])
def test_image_classifier_returns_the_right_names(seen, colour_data, mode):
    expected = [colour_data.labels.names[target] for target in colour_data.validation.targets]
    assert [best[0][0] for best in seen[mode]["answers"]] == expected
    assert all(0.7 < best[0][1] <= 1 for best in seen[mode]["answers"])


def test_its_older_runtime_runs_int8_googlenet_as_litert_does(seen, googlenet, photos):
    scores = [score for _, score in sorted(seen["googlenet"]["answers"][0])]
    expected = TFLitePredictor(googlenet)(photos[0][None, :30, :30])[0]
    np.testing.assert_allclose(scores, expected, atol=0.02)


def test_phone_resize_gives_the_pixels_that_mediapipe_does(seen):
    for photo, answer in zip(NOISE, seen["mirror"]["answers"], strict=True):
        received = [score - 1 for _, score in sorted(answer, key=lambda pair: int(pair[0]))]
        np.testing.assert_allclose(received, phone_resize(photo, 6, 8).ravel(), atol=1.01)


def test_googles_parser_reads_the_metadata(seen):
    (graph,) = seen["none"]["metadata"]["subgraph_metadata"]
    (image,), (scores,) = graph["input_tensor_metadata"], graph["output_tensor_metadata"]
    assert image["content"]["content_properties"] == {"color_space": "RGB"}
    assert image["process_units"][0]["options"] == {"mean": [0], "std": [1]}
    assert image["stats"] == {"max": [255], "min": [0]}
    assert scores["associated_files"][0]["type"] == "TENSOR_AXIS_LABELS"


def test_a_file_with_class_maps_describes_both_outputs(seen):
    outputs = seen["maps"]["metadata"]["subgraph_metadata"][0]["output_tensor_metadata"]
    assert [output["name"] for output in outputs] == ["probabilities", "class_maps"]
