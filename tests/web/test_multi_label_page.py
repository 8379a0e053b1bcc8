import json
import shutil

import pytest
from playwright.sync_api import expect

from tests.channels import channel_labeller
from tests.web.conftest import photo
from tflite.converter import convert


@pytest.fixture(scope="module")
def site(site_of, tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "labels.tflite"
    path.write_bytes(convert(channel_labeller(), "float16"))
    return site_of(path)


def test_a_photo_gets_every_label_that_reaches_the_threshold_or_none(site, visit):
    page = visit(site)
    expect(page.locator("#facts")).to_contain_text("Multi-label classifier · 3 classes")
    page.set_input_files("#photos", [photo((250, 200, 0)), photo((0, 0, 110))])
    expect(page.locator(".result h3")).to_have_text(
        ["red, <b>green", "No label scores 50% or more"]
    )
    expect(page.locator(".row:not(.weak) bdi")).to_have_text(["red", "<b>green"])
    page.fill("#threshold", "30")
    expect(page.locator(".result h3")).to_have_text(["red, <b>green", "blue"])


@pytest.mark.parametrize("altered", [False, True])
def test_the_device_check_notices_a_wrong_second_label(site, visit, gpu_browser, tmp_path, altered):
    site = shutil.copytree(site, tmp_path / "site")
    known = json.loads((site / "known-answers.json").read_text())
    if altered:
        seconds = (answer["findings"][1] for answer in known["answers"])
        max(seconds, key=lambda finding: finding["score"])["score"] = 0.05
    (site / "known-answers.json").write_text(json.dumps(known))
    page = visit(site, using=gpu_browser)
    page.click("#check")
    expect(page.locator(".verdict")).to_contain_text("Failed." if altered else "Passed.")
    expect(page.locator(".verdict")).to_contain_text("on the CPU and the GPU")
