"""trainers.export, trainers.benchmark and examples/classify_photo.py, on this folder's models."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import nin_keras
from nin_keras.data import load_dataset, read_image
from tests.channels import channel_labeller
from tflite.converter import convert
from tflite.runtime import TFLitePredictor

EXAMPLE = Path(__file__).parents[2] / "examples" / "classify_photo.py"


@pytest.fixture(scope="module")
def files(colour_model, colour_data, tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("models"), colour_model()
    model.save(folder / "sound.keras")
    colour_model(outlier=1e5).save(folder / "fragile.keras")
    keras.Model(model.input, model.layers[-2].output).save(folder / "plain.keras")
    (folder / "labels.txt").write_text("\n".join(model.labels.names), encoding="utf-8")
    photos = [colour_data.train.image(index) for index in range(len(colour_data.train))]
    for mode in ("int8", "int16x8", "none"):
        (folder / f"{mode}.tflite").write_bytes(convert(model, mode, photos))
    return folder


def test_export_prints_only_json_and_no_noise(process, files, colour_photos, tmp_path):
    flags = f"--model={files}/sound.keras", f"--data={colour_photos}", "--class_maps", "--json"
    outcome = process("export", *flags, f"--output={tmp_path}/m.tflite")
    assert (outcome.json["quantization"], outcome.json["top1"]) == ("int8", 1)
    assert not any(word in outcome.stderr for word in ("WARNING", "XNNPACK", "tensorflow"))
    assert TFLitePredictor(tmp_path / "m.tflite").has_class_maps


def test_export_takes_a_plain_keras_model(command, files, colour_photos, tmp_path):
    flags = "--input_range=0,255", "--from_logits", f"--labels={files}/labels.txt"
    paths = f"--model={files}/plain.keras", f"--data={colour_photos}"
    outcome = command("export", *flags, *paths, f"--output={tmp_path}/m.tflite")
    assert "agreement with Keras is 100.0%, on 24 images" in outcome.stdout
    assert TFLitePredictor(tmp_path / "m.tflite").labels.names[1] == "緑"


def test_export_takes_an_architecture_and_its_weights(command, tmp_path):
    model = nin_keras.NIN(variant="small")
    model.save_weights(tmp_path / "m.weights.h5")
    flags = "--arch=nin_small", f"--weights={tmp_path}/m.weights.h5", "--quantization=none"
    assert command("export", *flags, f"--output={tmp_path}/m.tflite").status == 0
    images = np.random.default_rng(0).integers(0, 256, (2, 28, 28, 3), np.uint8)
    found = TFLitePredictor(tmp_path / "m.tflite")(images)
    np.testing.assert_allclose(found, model(np.float32(images)), atol=1e-5)


def test_pretrained_googlenet_exports_small_and_true(command, reference_data, tmp_path):
    photos = load_dataset(reference_data / "imagenet-sample", validation_fraction=None).validation
    for path in map(Path, map(photos.name, range(0, 200, 5))):
        (tmp_path / "val" / path.parent.name).mkdir(parents=True)
        shutil.copyfile(path, tmp_path / "val" / path.parent.name / path.name)
    flags = "--arch=googlenet", f"--weights={reference_data}/bvlc_googlenet.caffemodel", "--json"
    facts = command("export", *flags, f"--data={tmp_path}", f"--output={tmp_path}/m.tflite").json
    assert facts["size_bytes"] < 7.6e6
    assert facts["images"] == 20
    assert facts["agreement"] >= 0.9
    assert facts["top5"] >= 0.85


def test_export_fails_at_the_gate(command, files, colour_photos, tmp_path):
    flags = f"--model={files}/fragile.keras", f"--data={colour_photos}", "--quantization=int8"
    outcome = command("export", *flags, f"--output={tmp_path}/m.tflite")
    assert outcome.status == 1
    assert outcome.stdout.startswith("Did not write")
    assert not list(tmp_path.iterdir())


def test_a_run_that_fell_back_is_finished(command, files, colour_photos, tmp_path):
    flags = [f"--model={files}/fragile.keras", f"--data={colour_photos}", "--max_steps=1"]
    flags += ["--learning_rate=1e-20", f"--output_dir={tmp_path}", "--json"]
    first = command("train", *flags).json
    assert (first["tflite"]["quantization"], first["tflite"]["passed"]) == ("dynamic", True)
    assert "input is now float32" in (tmp_path / "report.html").read_text("utf-8")
    assert command("train", *flags).json == first


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output={0}/m.tflite", "Give --data"),
        ("--output={0}/m.tflite --quantization=none --min_agreement=0.9", "Give --data"),
        ("--output={0}/sound.keras --quantization=none", "ends in .tflite"),
        ("--output={0}/labels.txt/m.tflite --quantization=none", "not a writable folder"),
        ("--output={0}/m.tflite --data={0}/nowhere", "nowhere"),
    ],
)
def test_export_refuses_mistakes(command, files, flags, message):
    outcome = command("export", f"--model={files}/sound.keras", *flags.format(files).split())
    assert outcome.status == 2
    assert message in outcome.stderr


def test_benchmark_reports_each_file_at_each_thread_count(command, files):
    paths = [files / "none.tflite", files / "int16x8.tflite"]
    flags = [f"--model={path}" for path in paths] + ["--threads=1,2", "--seconds=0.01"]
    models = command("benchmark", *flags, "--json").json["models"]
    for path, model in zip(paths, models, strict=True):
        assert model["gzip_bytes"] < model["size_bytes"] == path.stat().st_size
        assert [time["threads"] for time in model["latency"]] == [1, 2]
        assert all(0 < time["median_ms"] <= time["p90_ms"] for time in model["latency"])
        # This process, with TensorFlow in it, has many times as much.
        assert sys.platform != "linux" or 0 < model["peak_memory_bytes"] < 50e6
    assert [model["outside_xnnpack"].get("CONV_2D") for model in models] == [None, 3]
    assert "3 CONV_2D" in command("benchmark", *flags).stdout


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--model={}/sound.keras", "not a TFLite file"),
        ("--model={}/absent.tflite", "does not exist"),
        ("--threads=1,0", "a whole number from 1"),
    ],
)
def test_benchmark_refuses_mistakes(command, files, flag, message):
    outcome = command("benchmark", f"--model={files}/none.tflite", flag.format(files))
    assert outcome.status == 2
    assert message in outcome.stderr


def test_the_example_runs_without_tensorflow_and_goes_on_after_a_bad_photo(files, colour_photos):
    absent = "dict.fromkeys(['tensorflow', 'keras', 'nin_keras', 'tflite', 'trainers'])"
    start = f"import runpy, sys; sys.modules.update({absent}); "
    start += f"runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')"
    photos = files / "labels.txt", colour_photos / "val" / "緑" / "0.png"
    line = [sys.executable, "-c", start, files / "int8.tflite", *photos]
    done = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=100)
    assert done.stdout.startswith(f"{photos[1]}: 緑 ")
    assert done.returncode == 2
    assert f"cannot read {photos[0]}" in done.stderr


def test_the_example_gives_every_label_of_a_multi_label_file_or_none(tmp_path):
    (path := tmp_path / "labels.tflite").write_bytes(convert(channel_labeller(), "none"))
    classify = runpy.run_path(str(EXAMPLE))["PhotoClassifier"](str(path)).classify
    for colour, expected in ((0, 200, 250), ["blue", "<b>green"]), ((100, 100, 100), []):
        assert [name for name, _ in classify(Image.new("RGB", (40, 30), colour))] == expected


@pytest.mark.parametrize("mode", ["int8", "none"])
def test_the_example_sees_photos_as_the_library_does(files, tmp_path, mode):
    random, turned = np.random.default_rng(0), Image.Exif()
    turned[0x0112] = 6
    pixels = random.integers(0, 256, (37, 90, 4), np.uint8)
    Image.fromarray(pixels[..., :3]).save(tmp_path / "turned.jpg", exif=turned)
    Image.fromarray(pixels).save(tmp_path / "transparent.png")
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 200).save(tmp_path / "deep.png")
    example = runpy.run_path(str(EXAMPLE))
    classifier = example["PhotoClassifier"](str(files / f"{mode}.tflite"))
    library = TFLitePredictor(files / f"{mode}.tflite")
    for path in tmp_path.iterdir():
        expected = library.resize_rule.apply(read_image(path))
        with Image.open(path) as photo:
            seen = example["cut_centre"](
                example["upright_rgb"](photo), **classifier.details["resize"]
            )
            scores = dict(classifier.classify(photo))
        np.testing.assert_array_equal(seen, expected)
        found = [scores[name] for name in library.labels.names]
        np.testing.assert_allclose(found, library(expected[None])[0], atol=1e-6)
