import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.web.conftest import GREEN, GREY, RED, STORED, colour_classifier, photo, upload

COUNT_DISPATCHES = """
window.dispatches = 0;
const dispatch = GPUComputePassEncoder.prototype.dispatchWorkgroups;
GPUComputePassEncoder.prototype.dispatchWorkgroups = function (...sizes) {
  window.dispatches++;
  return dispatch.apply(this, sizes);
};
"""


def checked(page):
    page.get_by_role("button", name="Check this device").click()
    expect(page.locator(".verdict")).to_be_visible()
    return page.locator("#verdict").inner_text()


def scores(page):
    return [float(s) for s in re.findall(r"([\d.]+)%", page.locator("#results").inner_text())]


@pytest.mark.parametrize("site", ["colour_site", "detector_site"])
def test_it_passes_on_the_cpu_and_says_that_there_is_no_gpu(site, visit, request):
    page = visit(request.getfixturevalue(site))
    text = checked(page)
    assert text.startswith("Passed. This device gives the export's answers on the CPU.")
    assert "This browser has no WebGPU." in text
    here, there = map(float, re.findall(r"([\d.e-]+) ms", text)[:2])
    budget = float(re.search(r"--max_latency_ms=([\d.]+)", text)[1])
    assert budget == pytest.approx(30 * there / here, rel=0.2)


def test_the_gpu_really_runs_and_gives_the_same_answers(site_of, visit, gpu_browser):
    site = site_of(STORED / "v1", data="sample")
    page = visit(site, using=gpu_browser, prepare=lambda p: p.add_init_script(COUNT_DISPATCHES))
    page.set_input_files("#photos", sorted(site.glob("check/*.png")))
    expect(page.locator(".result")).to_have_count(6)
    classes, on_cpu = page.locator(".result h3").all_text_contents(), scores(page)
    assert page.evaluate("dispatches") == 0

    first = page.locator(".result").first.element_handle()
    page.select_option("#accelerator", label="GPU")
    first.wait_for_element_state("hidden", timeout=120_000)
    expect(page.locator(".result h3")).to_have_text(classes)
    assert scores(page) == pytest.approx(on_cpu, abs=5)
    assert (before := page.evaluate("dispatches")) >= 6
    assert len(set(classes)) > 1

    assert "Passed. This device gives the export's answers on the CPU and the GPU" in checked(page)
    assert page.evaluate("dispatches") > before


def test_a_gpu_that_computes_nothing_fails_alone(colour_site, visit, gpu_browser):
    idle = "GPUComputePassEncoder.prototype.dispatchWorkgroups = () => {}"
    page = visit(colour_site, using=gpu_browser, prepare=lambda p: p.add_init_script(idle))
    assert "Failed. This device does not give the export's answers on the GPU." in checked(page)


@pytest.mark.parametrize("dropped", [False, True])
def test_a_file_with_altered_weights_fails(dropped, colour_site, visit, tmp_path):
    site, altered = (
        shutil.copytree(colour_site, tmp_path / "site"),
        colour_classifier(order=(1, 0, 2)),
    )
    if not dropped:
        (site / "model.tflite").write_bytes(altered)
    page = visit(site)
    if dropped:
        page.set_input_files("#other-model", upload("altered.tflite", altered))
        expect(page.locator("h1")).to_have_text("altered.tflite")
    text = checked(page)
    assert text.startswith("Failed.")
    assert re.search(r"[1-5] of 6 answers match", text)
    assert ("belong to another file" in text) == dropped


@pytest.mark.parametrize(
    ("site", "key", "alter"),
    [
        ("colour_site", "index", lambda index: (index + 1) % 4),
        ("colour_site", "score", lambda score: score / 2),
        ("detector_site", "index", lambda index: 1 - index),
        ("detector_site", "box", lambda box: [edge + 0.06 for edge in box]),
    ],
)
def test_one_altered_answer_fails(site, key, alter, visit, tmp_path, request):
    site = shutil.copytree(request.getfixturevalue(site), tmp_path / "site")
    known = json.loads((site / "known-answers.json").read_text())
    for finding in known["answers"][-1]["findings"]:
        finding[key] = alter(finding[key])
    (site / "known-answers.json").write_text(json.dumps(known))
    text = checked(visit(site))
    assert text.startswith("Failed.")
    assert "5 of 6 answers match" in text


def test_a_model_of_other_classes_is_only_timed(colour_site, visit):
    page = visit(colour_site)
    page.set_input_files("#photos", [photo(RED), photo(GREEN), photo(GREY)])
    page.set_input_files("#other-model", STORED / "v1-detector/model.tflite")
    expect(page.locator("#facts")).to_contain_text("Detector · 2 classes")
    expect(page.locator("#threshold")).to_have_value("50")
    text = checked(page)
    assert text.startswith("Timed only.")
    assert "max_latency_ms" not in text


def test_two_answers_of_unknown_must_agree_on_the_other_classes(colour_site, visit):
    page = visit(colour_site)

    def difference(*answers):
        findings = [[{"index": i, "score": s} for i, s in enumerate(each)] for each in answers]
        script = "async ([a, b]) => (await import('./difference.js')).difference(a, b, 2)"
        return page.evaluate(script, findings)

    assert difference([0.009, 0.001, 0.99], [0.001, 0.009, 0.99]) == pytest.approx(0.8)
    assert difference([0.009, 0.001, 0.99], [0.018, 0.002, 0.98]) == pytest.approx(0.01)
    assert difference([1e-6, 0, 1], [0, 0, 1]) == pytest.approx(0, abs=1e-5)
