"""A detector's two forms, on the CPU and on the GPU."""

import pytest
from PIL import Image
from playwright.sync_api import expect

from nin_keras import Labels
from nin_keras.detection.networks import DenseDetector
from tests.spots import HEIGHT, WIDTH, SpotDetector, spotted
from tests.web.conftest import upload
from tflite.detection.exporting import DetectorExport
from tflite.detection.raw_exporting import RawDetectorExport
from tflite.detection.runtime import TFLiteDetector

PHOTOS = [spotted(seed) for seed in range(3)]
FINDINGS = """async ([bytes, accelerator, names]) => {
  const { Model, readPhoto } = await import("./model.js");
  const model = await Model.open(new Uint8Array(bytes), accelerator);
  const answers = [];
  for (const name of names) {
    answers.push((await model.predict(await readPhoto(await (await fetch(name)).blob()))).findings);
  }
  return [model.compiled.isFullyAccelerated, answers];
}"""
# As in Safari 27.0 to 27.2. LiteRT.js looks for relaxed SIMD with the only tiny module it loads.
NO_RELAXED_SIMD = """
const { instantiate } = WebAssembly;
WebAssembly.instantiate = (bytes, ...rest) =>
  bytes.byteLength < 100 ? Promise.reject(new Error()) : instantiate(bytes, ...rest);
"""


@pytest.fixture(scope="module")
def forms():
    model = SpotDetector()
    return DetectorExport(model).convert("none"), RawDetectorExport(model).convert("float16")


@pytest.fixture(scope="module")
def raw_site(site_of, forms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots")
    (folder / "raw.tflite").write_bytes(forms[1])
    for index, photo in enumerate(PHOTOS):
        Image.fromarray(photo).save(folder / f"{index}.png")
    return site_of(folder / "raw.tflite", data=folder)


def test_a_full_integer_file_gives_the_boxes_that_python_gives(raw_site, visit):
    content = RawDetectorExport(SpotDetector()).convert("full_integer", PHOTOS)
    _, (findings,) = visit(raw_site).evaluate(FINDINGS, [list(content), "wasm", ["check/0.png"]])
    expected = TFLiteDetector(content).predict(Image.open(raw_site / "check/0.png"))
    assert len(expected) == 3
    for each, own in zip(findings, expected, strict=False):
        pixels = [edge * side for edge, side in zip(each["box"], (WIDTH, HEIGHT) * 2, strict=True)]
        assert [each["score"], *pixels] == pytest.approx([own.score, *own.box], abs=0.01)


@pytest.mark.parametrize("accelerator", ["wasm", "webgpu"])
def test_both_forms_give_the_boxes_that_python_gives(
    raw_site, forms, visit, gpu_browser, accelerator
):
    page, names = visit(raw_site, using=gpu_browser), [f"check/{n}.png" for n in range(3)]
    for content in forms:
        is_whole, answers = page.evaluate(FINDINGS, [list(content), accelerator, names])
        assert accelerator == "wasm" or is_whole == (content is forms[1])
        for name, findings in zip(names, answers, strict=True):
            expected = TFLiteDetector(content).predict(Image.open(raw_site / name), min_score=0.15)
            found = [each for each in findings if each["score"] >= 0.15]
            assert len(found) == 4
            for each, own in zip(found, expected, strict=True):
                box = [
                    edge * side for edge, side in zip(each["box"], (WIDTH, HEIGHT) * 2, strict=True)
                ]
                assert (each["name"], each["score"]) == (own.label, pytest.approx(own.score, 0.01))
                assert box == pytest.approx(own.box, abs=0.2)


def test_the_page_starts_at_the_files_threshold_and_passes_its_check(raw_site, visit):
    page = visit(raw_site)
    expect(page.locator("#threshold")).to_have_value("30")
    page.set_input_files("#photos", raw_site / "check/0.png")
    expect(page.locator(".box")).to_have_count(3)
    page.click("#check")
    expect(page.locator(".verdict")).to_contain_text("Passed.")


def test_the_real_network_is_whole_on_the_gpu(raw_site, visit, gpu_browser):
    network = DenseDetector(Labels.from_names("abc"), "96x64", arch="mobilenet_v4", width=0.25)
    page = visit(raw_site, using=gpu_browser)
    for mode in ("float16", "int8"):
        content = RawDetectorExport(network).convert(mode, PHOTOS[:1])
        assert page.evaluate(FINDINGS, [list(content), "webgpu", []])[0]


def test_a_browser_that_cannot_split_a_graph_says_so(raw_site, forms, visit, gpu_browser):
    page = visit(raw_site, using=gpu_browser, prepare=lambda p: p.add_init_script(NO_RELAXED_SIMD))
    assert page.evaluate("'Suspending' in WebAssembly")
    page.set_input_files("#photos", raw_site / "check/0.png")
    page.click("#check")
    expect(page.locator(".verdict")).to_contain_text("answers on the CPU and the GPU")

    page.set_input_files("#other-model", upload("four.tflite", forms[0]))
    expect(page.locator("h1")).to_have_text("four.tflite")
    page.select_option("#accelerator", label="GPU")
    expect(page.locator("#messages")).to_contain_text("Export it with --raw_boxes.")
    expect(page.locator("#accelerator")).to_have_value("wasm")
    expect(page.locator(".box")).to_have_count(3)
