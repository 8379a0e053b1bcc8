"""Where an accuracy or a label may be wrong, the commands say so."""

import keras
import numpy as np
import pytest
from PIL import Image
from scipy.special import expit, softmax

from nin_keras import NIN, Classifier
from nin_keras.evaluation.ensemble import sums_to_one
from nin_keras.models import load_classifier
from tflite.converter import convert

PALETTE = np.array([(r, g, b) for r in (20, 120, 220) for g in (20, 220) for b in (20, 220)])
PIXELS = "--input_range=0,255"
FROM_ZERO, FROM_ONE = ([str(start + n) for n in range(12)] for start in (0, 1))


def folders(root, names):
    """A folder of one colour for each name."""
    for name, colour in zip(names, PALETTE, strict=False):
        (root / "data" / name).mkdir(parents=True)
        for n in range(2):
            Image.new("RGB", (8, 8), tuple(map(int, colour + n))).save(
                root / f"data/{name}/{n}.png"
            )
    return f"--data={root / 'data'}"


def network(kernel, bias, activation, kind=keras.Model, **options):
    images, top = keras.Input((8, 8, 3)), keras.layers.Dense(len(bias), activation)
    model = kind(images, top(keras.layers.GlobalAveragePooling2D()(images)), **options)
    top.set_weights([kernel, np.array(bias)])
    return model


def nearest_colour(names, order, **options):
    """Right on every image of `folders(names)`, with its outputs in that order."""
    centres = PALETTE[[names.index(name) for name in order]] / 50
    return network(centres.T / 50, -(centres**2).sum(1) / 2, "softmax", **options)


def saved(model, path):
    if path.suffix == ".tflite":
        path.write_bytes(convert(load_classifier(model, input_range=(0, 255)), "none"))
        return [f"--model={path}"]
    model.save(path)
    return [f"--model={path}", PIXELS]


@pytest.mark.parametrize(
    ("names", "present", "file"),
    [
        (FROM_ZERO, 12, "m.keras"),
        (FROM_ZERO, 12, "m.tflite"),
        (FROM_ZERO, 5, "m.keras"),
        (FROM_ONE, 12, "m.keras"),
        (FROM_ONE, 11, "m.keras"),
        (FROM_ONE[:5], 3, "m.keras"),
        ([name.zfill(2) for name in FROM_ZERO], 12, "m.keras"),
    ],
)
def test_numbered_folders_ask_for_labels_which_then_give_the_true_accuracy(
    names, present, file, tmp_path, command
):
    flags = saved(nearest_colour(names, sorted(names)), tmp_path / file)
    flags += [folders(tmp_path, names[:present]), "--json"]
    outcome = command("evaluate", *flags)
    if outcome.status:
        assert "--labels" in outcome.stderr
    else:
        [warning] = outcome.json["warnings"]
        assert all(x in warning for x in (", ".join(sorted(names)[:5]), "100.0%", "--labels"))
    (tmp_path / "labels.txt").write_text("\n".join(sorted(names)))
    scores = command("evaluate", *flags, f"--labels={tmp_path / 'labels.txt'}").json
    assert (scores["top1"], scores["warnings"]) == (1, [])


def test_a_model_whose_order_is_right_gets_no_warning_until_it_joins_another(tmp_path, command):
    data, as_text = folders(tmp_path, FROM_ZERO), sorted(FROM_ZERO)
    ours = nearest_colour(FROM_ZERO, as_text, kind=Classifier, labels=as_text)
    ours = saved(ours, tmp_path / "ours.keras")
    by_number = saved(nearest_colour(FROM_ZERO, FROM_ZERO), tmp_path / "plain.keras")
    for model in (ours, by_number):
        scores = command("evaluate", *model, data, "--json").json
        assert (scores["top1"], scores["warnings"]) == (1, [])
    [warning] = command("evaluate", *ours, *by_number, data, "--json").json["warnings"]
    assert "0, 1, 10, 11, 2" in warning


def test_predict_says_that_the_numbers_are_only_positions(tmp_path, command, caplog):
    folders(tmp_path, FROM_ZERO[:1])
    flags = saved(nearest_colour(FROM_ZERO, sorted(FROM_ZERO)), tmp_path / "m.keras")
    assert command("predict", *flags, tmp_path / "data/0/0.png").status == 0
    assert caplog.text.count("0, 1, 10, 11, 2") == 1


def test_compress_will_not_train_towards_the_wrong_classes(tmp_path, command):
    model = NIN(variant="small", width=0.05, classes=12, input_shape=(8, 8, 3))
    kernel, bias = model.top_variables
    kernel.assign(np.zeros(kernel.shape))
    bias.assign(np.eye(12)[2])  # always the third folder, which is "10"
    model.save(tmp_path / "m.keras")
    flags = f"--model={tmp_path}/m.keras", f"--output_dir={tmp_path}/out"
    outcome = command("compress", *flags, folders(tmp_path, ["0", "10"]))
    assert (outcome.status, "needs its class names" in outcome.stderr) == (2, True)


@pytest.mark.parametrize("file", ["m.keras", "m.tflite"])
def test_a_sigmoid_for_each_class_is_labelled_truly_and_scored_with_a_warning(
    file, tmp_path, command
):
    data = folders(tmp_path, "012")
    flags = saved(network(np.zeros((3, 3)), [6.0, 5, -6], "sigmoid"), tmp_path / file)
    [answer] = command("predict", *flags, tmp_path / "data/0/0.png", "--json").json
    assert [guess["score"] for guess in answer["predictions"]] == pytest.approx(
        expit([6, 5, -6]), abs=1e-5
    )
    [warning] = command("evaluate", *flags, data, "--json").json["warnings"]
    assert "do not sum to 1" in warning
    other = saved(network(np.zeros((3, 3)), [6.0, 5, -6], "softmax"), tmp_path / "softmax.keras")
    mixed = command("evaluate", *other, *flags, data, "--json").json["warnings"]
    assert "model 2 of the ensemble" in mixed[0]


def test_one_sigmoid_is_scored_as_two_classes(tmp_path, command):
    bluer = network(np.array([[0], [0], [0.1]]), [-12.0], "sigmoid")
    flags = saved(bluer, tmp_path / "m.keras")
    scores = command("evaluate", *flags, folders(tmp_path, "01"), "--json").json
    assert (scores["top1"], scores["warnings"]) == (1, [])


@pytest.mark.parametrize("classes", [2, 30, 1000])
def test_a_softmax_in_eight_bits_is_not_taken_for_a_sigmoid(classes):
    logits = np.random.default_rng(0).normal(0, 1, (50, classes))
    assert sums_to_one(np.rint(softmax(logits, -1) * 256) / 256)
    assert not sums_to_one(np.rint(expit(logits) * 256) / 256)
