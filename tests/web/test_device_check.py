import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.web.conftest import GREEN, GREY, RED, STORED, colour_classifier, photo, upload
from trainers import api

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
    page.set_input_files("#other-model", upload("other.tflite", colour_classifier(order=(1, 0, 2))))
    expect(page.locator("h1")).to_have_text("other.tflite")
    assert "Failed. This device does not give its CPU's answers on the GPU." in checked(page)


@pytest.mark.parametrize("host", ["127.0.0.1", "phone.test"])
def test_the_known_answers_judge_only_their_own_file(host, colour_site, colour_file, visit):
    page, content = visit(colour_site, host=host), colour_file.read_bytes()

    def checked_with(name, file):
        page.set_input_files("#other-model", upload(name, file))
        expect(page.locator("h1")).to_have_text(name)
        return checked(page)

    # The second keeps the checksum that its export stored.
    changed = content.replace(b"Exported by", b"Imported by")
    for number, other in enumerate([colour_classifier(order=(1, 0, 2)), changed]):
        text = checked_with(f"{number}.tflite", other)
        assert text.startswith("Timed only. The known answers belong to another file")
        assert "max_latency_ms" not in text
    text = checked_with("copy.tflite", content)
    assert text.startswith("Passed.")
    assert "max_latency_ms" in text


def test_a_site_that_is_written_again_asks_for_a_reload(colour_site, runtime, visit, tmp_path):
    site = shutil.copytree(colour_site, tmp_path / "site")
    page = visit(site, host="phone.test")
    (newer := tmp_path / "newer.tflite").write_bytes(colour_classifier(order=(1, 0, 2)))
    api.web(newer, output_dir=site, runtime=runtime)
    assert re.match("Timed only.*Reload the page", checked(page))
    page.reload()
    assert checked(page).startswith("Passed.")

    # As while the site is being uploaded.
    page.route("**/check/0.png", lambda route: route.fulfill(body=photo(GREY)["buffer"]))
    page.click("#check")
    expect(page.locator("#verdict")).to_contain_text("did not run. check/0.png is not the picture")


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
