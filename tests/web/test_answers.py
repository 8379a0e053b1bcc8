"""The page's answers against Pillow's and those of the commands."""

import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import nin_keras
from nin_keras.data import read_image
from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule, phone_resize
from tests.web.conftest import BLUE, ROOT, STORED, colour_classifier, photo, upload
from tflite.archive import with_archive
from tflite.converter import convert
from tflite.detection.runtime import TFLiteDetector
from tflite.lowering import QUANTIZATIONS
from tflite.runtime import TFLitePredictor
from trainers import api

# How a camera stores an upright scene under each EXIF orientation.
STORED_AS = dict(
    zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 2, 6, 4)), strict=True),
)
RESIZED = """async ([name, width, height, fraction]) => {
  const { centreCrop, resize } = await import("./resize.js");
  const { readPhoto } = await import("./model.js");
  const photo = await readPhoto(await (await fetch(name)).blob());
  return [...resize(photo, centreCrop(photo, { width, height }, fraction), { width, height })];
}"""
STRETCHED = """async ([name, width, height]) => {
  const { phoneResize } = await import("./resize.js");
  const { readPhoto } = await import("./model.js");
  return [...phoneResize(await readPhoto(await (await fetch(name)).blob()), { width, height })];
}"""
# Keeps the model's last input, and gives the page a camera that films the first result's photo.
WATCH = """async () => {
  const { prototype } = (await import("./model.js")).Model;
  const { run } = prototype;
  prototype.run = function (pixels) {
    window.given = [...pixels];
    return run.call(this, pixels);
  };
  navigator.mediaDevices.getUserMedia = async () => {
    const canvas = document.querySelector(".frame canvas");
    setInterval(() => canvas.getContext("2d").drawImage(canvas, 0, 0), 50);
    return canvas.captureStream();
  };
}"""
BOXES = """card => [...card.querySelectorAll(".box")].reverse().map(box => {
  const [inner, outer] = [box, card.querySelector("canvas")].map(e => e.getBoundingClientRect());
  const x = edge => (edge - outer.left) / outer.width;
  const y = edge => (edge - outer.top) / outer.height;
  const edges = [x(inner.left), y(inner.top), x(inner.right), y(inner.bottom)];
  return [box.querySelector("bdi").textContent, edges];
})"""


def save_turned(image, path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.transpose(STORED_AS[orientation]).save(path, exif=exif)


def test_photos_are_resized_as_in_python_to_within_one_level(colour_site, visit, tmp_path):
    site, random = shutil.copytree(colour_site, tmp_path / "site"), np.random.default_rng(0)

    def noise(rows, columns, channels=3):
        return Image.fromarray(random.integers(0, 256, (rows, columns, channels), np.uint8))

    # Among them a half that Python rounds down, a panorama, and one that is read in strips.
    sizes = [(1, 1), (64, 81), (30, 5000), (2500, 2100), *random.integers(2, 300, (20, 2))]
    for number, size in enumerate(sizes):
        noise(*size).save(site / f"photo-{number}.png", compress_level=1)
    for orientation in STORED_AS:
        save_turned(noise(50, 70), site / f"photo-turned-{orientation}.jpg", orientation)
    noise(50, 70, 4).save(site / "photo-transparent.png")
    noise(50, 70).convert("L").save(site / "photo-grey.jpg")
    noise(50, 70).convert("P").save(site / "photo-palette.gif")
    noise(50, 70).save(site / "photo-lossless.webp", lossless=True)

    page = visit(site)
    for path in sorted(site.glob("photo-*")):
        for rule in ResizeRule(32, 32), ResizeRule(20, 33, 0.875):
            found = page.evaluate(RESIZED, [path.name, rule.width, rule.height, rule.crop_fraction])
            error = np.abs(rule.apply(read_image(path)).ravel() - np.array(found))
            assert error.max() <= 1, (path.name, rule)
        # A side of 64 puts positions halfway between two 32nds of a pixel.
        for width, height in (64, 21), (13, 64):
            found = page.evaluate(STRETCHED, [path.name, width, height])
            error = np.abs(phone_resize(read_image(path), height, width).ravel() - np.array(found))
            assert error.max() <= ("transparent" in path.name), (path.name, width)


def test_a_stretching_model_gets_the_whole_photo_and_the_whole_frame(site_of, visit, tmp_path):
    (model := tmp_path / "whole.tflite").write_bytes(colour_classifier(stretch=True))
    # As wide as a preview, which is then a copy of it.
    pixels = np.random.default_rng(0).integers(0, 256, (500, 1200, 3), np.uint8)
    Image.fromarray(pixels).save(content := io.BytesIO(), "png")
    expected = phone_resize(pixels, 24, 32).ravel()

    page = visit(site_of(model))
    page.evaluate(WATCH)
    page.set_input_files("#photos", upload("wide.png", content.getvalue()))
    frame = page.locator(".frame")
    assert page.locator(".map").bounding_box() == pytest.approx(frame.bounding_box(), abs=0.5)
    np.testing.assert_array_equal(page.evaluate("given"), expected)
    page.click("#live")
    expect(page.locator(".result:has(video) .map")).to_be_visible()
    page.get_by_role("button", name="Stop the video").click()
    np.testing.assert_array_equal(page.evaluate("given"), expected)

    page.click("#check")
    expect(page.locator(".verdict")).to_contain_text("Passed.")
    differences = re.findall(r"differs by ([\d.]+)%", page.locator("#verdict").text_content())
    assert len(differences) == 6
    assert max(map(float, differences)) < 1
    later = model.read_bytes().replace(b'"format": 2', b'"format": 5')
    page.set_input_files("#other-model", upload("later.tflite", later))
    expect(page.locator("#messages")).to_contain_text("exported by a later version")


def test_fifty_flowers_get_the_classes_that_predict_gives(reference_data, site_of, visit, tmp_path):
    originals = sorted(reference_data.glob("flowers/val*/*/*.jpg"))[::10]
    assert len(originals) == 50
    paths = [tmp_path / f"{number}.jpg" for number in range(50)]
    for number, (original, path) in enumerate(zip(originals, paths, strict=True)):
        image = Image.open(original)
        if number % 3:
            shutil.copy(original, path)
        else:
            save_turned(image.resize((3000, 4000)) if number == 12 else image, path, 2 + number % 7)
    # ImageNet's thousand classes lie close together, so they show a wrong resize better than five.
    weights = reference_data / "bvlc_googlenet.caffemodel"
    model = tmp_path / "googlenet.tflite"
    model.write_bytes(convert(nin_keras.GoogLeNet(weights=weights), "float16"))
    expected = [answer["predictions"][0]["label"] for answer in api.predict(paths, model=model)]

    page = visit(site_of(model))
    page.set_input_files("#photos", paths)
    expect(page.locator(".result")).to_have_count(50, timeout=200_000)
    found = page.locator(".result h3").all_text_contents()
    assert len(set(expected)) > 5
    assert sum(a == b for a, b in zip(found, expected, strict=True)) >= 49


def test_the_boxes_on_the_screen_are_the_detectors(detector_site, visit):
    detector = TFLiteDetector(detector_site / "model.tflite")
    paths = sorted(path for path in (STORED / "shapes").rglob("*.*") if path.suffix != ".json")[:6]
    page = visit(detector_site)
    page.set_input_files("#photos", paths)
    expect(page.locator(".result")).to_have_count(len(paths))
    answers, counts = list(detector.detect(map(read_image, paths))), []
    for threshold in (50, 20):
        page.fill("#threshold", str(threshold))
        counts.append(page.locator(".box").count())
        for card, answer in zip(page.locator(".result").all(), answers, strict=True):
            kept = answer.take(np.flatnonzero(answer.scores >= threshold / 100))
            shown = card.evaluate(BOXES)
            assert [name for name, _ in shown] == [detector.labels.names[i] for i in kept.classes]
            edges = np.reshape([box for _, box in shown], (-1, 4))
            np.testing.assert_allclose(edges, kept.boxes, atol=0.01)
    assert 0 < counts[0] < counts[1]


@pytest.mark.parametrize("quantization", sorted(set(QUANTIZATIONS) - {"int8"}))
def test_a_file_of_any_mode_can_be_dropped(quantization, colour_site, visit):
    content = colour_classifier(quantization, order=(2, 1, 0))
    page = visit(colour_site)
    page.set_input_files("#photos", photo(BLUE))
    expect(page.locator(".result h3")).to_have_text("unknown")
    page.set_input_files("#other-model", upload("other.tflite", content))
    expect(page.locator(".result h3")).to_have_text("rouge é")
    score = TFLitePredictor(content)(np.full((1, 24, 32, 3), BLUE, np.uint8)).max()
    expect(page.locator(".row").first).to_contain_text(f"{score:.1%}")


def test_the_example_in_the_manual_runs_with_three_copied_files(colour_site, visit, tmp_path):
    example = re.search(r"```html\n(.*?)```", (ROOT / "docs/web.md").read_text("utf-8"), re.S)[1]
    (tmp_path / "index.html").write_text(example, "utf-8")
    for name in ("model.js", "details.js", "resize.js", "model.tflite"):
        shutil.copy(colour_site / name, tmp_path)
    shutil.copytree(colour_site / "runtime", tmp_path / "node_modules/@litertjs")
    page = visit(tmp_path, ready=False)
    page.set_input_files("input:enabled", photo(BLUE))
    expect(page.locator("output")).to_contain_text("unknown 0.9")


def test_labels_are_read_whatever_they_hold(colour_site, visit):
    names = ("PK\3\4", "two\nlines", "синий 🌊", "classifier.json")
    content = with_archive(b"12345", Labels.from_names(names), "detector.json", {})
    details = visit(colour_site).evaluate(
        "async bytes => (await import('./details.js')).readDetails(new Uint8Array(bytes))",
        list(content),
    )
    assert details["names"] == list(names)
    assert (details["isDetector"], details["unknown"], details["damaged"]) == (True, -1, False)
