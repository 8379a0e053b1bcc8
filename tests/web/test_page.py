"""What a visitor does, and what goes wrong for one."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.web.conftest import BLUE, GREEN, GREY, MARKUP, PHONE, RED, photo, upload
from trainers.website import litert

SEND = """([kind, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], "sent.png"));
  const options = { bubbles: true, dataTransfer: data, clipboardData: data };
  document.body.dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, options));
}"""
FOCUSED = "document.activeElement.id || document.activeElement.textContent"
# Each request for the camera waits until the test allows it.
PROMPT = """
const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
[window.prompts, window.streams] = [[], []];
navigator.mediaDevices.getUserMedia = async (wanted) => {
  await new Promise((allow) => prompts.push(allow));
  const stream = await ask(wanted);
  streams.push(stream);
  return stream;
};
"""
ALLOW = "prompts.forEach(allow => allow())"
CAMERA_IS_OFF = "() => streams.length === prompts.length && streams.every(s => !s.active)"
DRAW_BOXES = """async (findings) => {
  const { boxOverlay } = await import("./overlays.js");
  document.querySelector(".overlay").replaceChildren(...findings.map(boxOverlay));
}"""


def test_photos_are_picked_dropped_pasted_and_taken_without_a_request(colour_site, visit):
    page, requests = visit(colour_site, is_mobile=True, has_touch=True), []
    page.on("request", lambda request: requests.append(request))
    headline = page.locator(".result h3")
    page.evaluate(SEND, ["drop", list(photo(RED)["buffer"])])
    expect(headline).to_have_text("rouge é")
    page.evaluate(SEND, ["paste", list(photo(BLUE)["buffer"])])
    expect(headline).to_have_text("unknown")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Take a photo").tap()
    assert chooser.value.element.get_attribute("capture") == "environment"
    chooser.value.set_files(photo(GREY))
    expect(headline).to_have_text("Unknown: no class fits")
    assert not requests


def test_names_stay_text_and_fit_a_phone(colour_site, visit):
    page = visit(colour_site, viewport={"width": 320, "height": 640})
    page.set_input_files("#photos", photo(GREEN, f"{MARKUP}{'w' * 100}.png"))
    expect(page.locator(".result h3")).to_have_text(MARKUP)
    page.click("#check")
    page.get_by_text("Each picture").click()
    expect(page.locator("#verdict table")).to_contain_text(MARKUP)
    assert page.locator("img[src=x]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize("host", ["127.0.0.1", "phone.test"])
def test_a_phone_shows_an_upright_photo_with_its_answer(host, colour_site, visit):
    page = visit(colour_site, host=host, permissions=["camera"], **PHONE)

    def expect_on_screen(answer):
        expect(page.locator(".result h3").first).to_have_text(answer)
        expect(page.locator(".result").first).to_be_in_viewport(ratio=0.99, timeout=5000)
        page.evaluate("scrollTo(0, 0)")

    page.set_input_files("#snapshot", photo(RED, size=(300, 400)))
    expect_on_screen("rouge é")
    page.set_input_files("#photos", [photo(BLUE, size=(90, 160))] * 3)
    expect_on_screen("unknown")
    if host == "127.0.0.1":
        page.tap("#live")
        expect_on_screen("rouge é")


def test_a_boxs_label_stays_inside_the_photo(colour_site, visit):
    page = visit(colour_site, **PHONE)
    page.set_input_files("#photos", photo(RED, size=(300, 400)))
    expect(page.locator(".result")).to_have_count(1)
    corners = [(0.3, 0.4), (0.95, 0.5), (0.5, 0.99), (0.97, 0.98), (-0.05, -0.05)]
    findings = [
        {"index": 0, "name": name, "score": 0.9, "box": [x, y, x + 0.1, y + 0.1]}
        for name in ("carton", "a very long name " * 9)
        for x, y in corners
    ]
    page.evaluate(DRAW_BOXES, findings)
    frame = page.locator(".frame").bounding_box()
    labels = [label.bounding_box() for label in page.locator(".box > span").all()]
    assert len(labels) == len(findings)
    for start, length in ("x", "width"), ("y", "height"):
        for label in labels:
            assert -0.5 < label[start] - frame[start] < frame[length] - label[length] + 0.5
        box = page.locator(".box").last.bounding_box()
        assert box[start] < frame[start]  # only its label has moved
        box = page.locator(".box").first.bounding_box()
        assert labels[0][start] == pytest.approx(box[start], abs=0.5)


def test_the_keyboard_reaches_the_photos_the_threshold_and_the_class_maps(colour_site, visit):
    pixels = np.full((60, 80, 3), RED, np.uint8)
    pixels[:, 50:] = BLUE
    Image.fromarray(pixels).save(content := io.BytesIO(), "png")
    page = visit(colour_site)
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
    chooser.value.set_files(upload("halves.png", content.getvalue()))
    expect(page.locator(".row")).to_have_count(4)

    def hot_side():
        reds = page.locator(".map").evaluate(
            "map => [...map.getContext('2d').getImageData(0, 0, map.width, 1).data]"
        )[::4]
        return "left" if reds[0] > reds[-1] else "right"

    assert hot_side() == "left"
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.evaluate(FOCUSED).startswith("unknown"):
            break
    page.keyboard.press("Space")
    assert hot_side() == "right"
    assert page.evaluate(FOCUSED).startswith("unknown")
    page.press("#maps", "Space")
    expect(page.locator(".map")).to_have_count(0)
    page.press("#threshold", "End")
    expect(page.locator(".result h3")).to_have_text("No class scores 100% or more")


def test_live_video_follows_the_camera_and_lets_it_go(colour_site, colour_file, visit):
    page = visit(colour_site, permissions=["camera"])
    page.click("#live")
    for name in ("rouge é", "unknown", "rouge é"):
        expect(page.locator(".result h3")).to_have_text(name)
    page.get_by_role("button", name="Stop the video").click()
    assert not page.locator("video").evaluate("video => video.srcObject.active")
    page.set_input_files("#other-model", colour_file)
    expect(page.locator(".result")).to_have_count(0)  # the answer was the earlier model's

    page.click("#live")
    expect(page.locator("#live")).to_have_text("Stop the video")
    page.set_input_files("#photos", photo(GREEN))
    expect(page.locator(".result h3")).to_have_text(MARKUP)
    expect(page.locator("#live")).to_have_text("Live video")


def test_taps_during_the_permission_prompt_leave_no_camera_on(colour_site, colour_file, visit):
    page = visit(colour_site, permissions=["camera"], prepare=lambda p: p.add_init_script(PROMPT))
    page.click("#live")
    page.set_input_files("#other-model", colour_file)
    expect(page.locator("h1")).to_have_text(colour_file.name)
    page.click("#live", force=True)
    page.evaluate(ALLOW)
    expect(page.locator(".result h3")).to_have_text("rouge é")
    page.get_by_role("button", name="Stop the video").click()
    assert page.evaluate(CAMERA_IS_OFF)

    page.click("#live")
    page.set_input_files("#photos", photo(GREEN))
    expect(page.locator(".result h3")).to_have_text(MARKUP)
    page.evaluate(ALLOW)
    expect(page.locator("#live")).to_be_enabled()
    assert page.evaluate(CAMERA_IS_OFF)
    expect(page.locator(".result h3")).to_have_text(MARKUP)


def test_a_file_that_cannot_be_used_changes_nothing(colour_site, colour_file, visit):
    page = visit(colour_site, permissions=["camera"])
    page.set_input_files("#photos", photo(GREEN))
    card = page.locator(".result").element_handle()
    for picker, name, message in [
        ("#other-model", "model.keras", "Choose model.tflite"),
        ("#photos", "model.weights.h5", "Choose model.tflite"),
        ("#photos", "notes.jpg", "notes.jpg was left out."),
        ("#other-model", "cut.tflite", "cut.tflite did not open."),
    ]:
        page.set_input_files(picker, upload(name, b"PK\3\4"))
        expect(page.locator("#messages")).to_contain_text(name)
        assert card.is_visible()
        expect(page.locator("#messages")).to_contain_text(message)
    page.set_input_files("#other-model", colour_file)
    card.wait_for_element_state("hidden")
    expect(page.locator(".result h3")).to_have_text(MARKUP)

    page.click("#live")
    expect(page.locator("video")).to_be_visible()
    page.set_input_files("#other-model", upload("model.keras", b"PK\3\4"))
    expect(page.locator("#messages")).to_contain_text("model.keras")
    assert page.locator("video").evaluate("video => video.srcObject.active")


def test_each_mistake_gets_a_message_and_the_rest_works(colour_site, colour_file, visit):
    page, content = visit(colour_site), colour_file.read_bytes()
    messages = page.locator("#messages")
    page.click("#live")
    expect(messages).to_contain_text("The camera was refused.")
    page.set_input_files("#other-model", upload("cut.tflite", content[:-40]))
    expect(messages).to_contain_text("cut.tflite did not open. It is incomplete")
    page.set_input_files("#other-model", upload("zeros.tflite", bytes(64) + content[64:]))
    expect(messages).to_contain_text("zeros.tflite did not open.")
    page.set_input_files("#photos", [photo(RED)] * 201)
    expect(messages).to_contain_text("Choose at most 200")
    page.set_input_files("#photos", [upload("notes.jpg", b"text"), photo(RED)])
    expect(page.locator(".result h3")).to_have_text("rouge é")
    expect(messages).to_contain_text("notes.jpg was left out.")

    expect(page.locator("#damaged")).to_be_hidden()
    changed = content.replace(b"Exported by", b"Imported by")
    page.set_input_files("#other-model", upload("changed.tflite", changed))
    expect(page.locator("#damaged")).to_be_visible()


def test_plain_http_explains_its_limits_and_labels_photos(colour_site, visit):
    page = visit(colour_site, host="phone.test")
    expect(page.get_by_text("Live video and the GPU need HTTPS")).to_be_visible()
    page.click("#live")
    expect(page.locator("#messages")).to_contain_text("only over HTTPS")
    page.set_input_files("#photos", photo(RED))
    expect(page.locator(".result h3")).to_have_text("rouge é")
    page.click("#check")
    expect(page.locator("#verdict")).to_contain_text(re.compile("Passed.*WebGPU needs HTTPS"))


def test_the_runtime_comes_from_the_cdn_and_its_absence_is_explained(
    site_of, colour_file, runtime, visit
):
    held = []
    pinned = re.compile(re.escape(f"{litert.CDN}@litertjs/") + rf"([\w-]+)@{litert.VERSION}/(.+)")

    def stand_in(route):
        path = runtime.parent.joinpath(*pinned.fullmatch(route.request.url).groups())
        kind = "application/wasm" if path.suffix == ".wasm" else "text/javascript"
        route.fulfill(path=path, content_type=kind, headers={"Access-Control-Allow-Origin": "*"})

    site = site_of(colour_file, runtime=None)
    page = visit(site, prepare=lambda p: p.route(pinned, lambda r: held.append(r)), ready=False)
    expect(page.locator("#status")).to_contain_text("Loading LiteRT.js")
    expect(page.locator("#status progress")).to_be_visible()
    assert page.is_disabled("#accelerator")  # there may prove to be no GPU
    held[0].abort()
    expect(page.get_by_text("LiteRT.js did not load")).to_be_visible()
    expect(page.locator("#facts")).to_contain_text("Classifier · 3 classes and unknown")
    page.set_input_files("#photos", photo(RED))
    expect(page.locator(".result h3")).to_have_text("No answer")

    page.route(pinned, stand_in)
    with page.expect_navigation():
        page.get_by_role("button", name="Try again").click()
    page.set_input_files("#photos", photo(RED))  # while it is still loading
    expect(page.locator(".result h3")).to_have_text("rouge é")


def test_a_missing_model_can_be_replaced(colour_site, colour_file, visit):
    def lose(page):
        page.route("**/model.tflite", lambda route: route.fulfill(status=404, body="gone"))

    page = visit(colour_site, prepare=lose, ready=False)
    expect(page.get_by_text("model.tflite gave status 404")).to_be_visible()
    page.set_input_files("#other-model", colour_file)
    page.set_input_files("#photos", photo(RED))
    expect(page.locator(".result h3")).to_have_text("rouge é")
    assert not page.get_by_text("The model did not load").is_visible()


def test_a_failed_download_is_tried_again_and_keeps_the_photos(colour_site, visit):
    def cut(page):
        page.route("**/model.tflite", lambda route: route.abort(), times=2)

    page = visit(colour_site, prepare=cut, ready=False)
    message = page.get_by_text("The model did not load")
    page.set_input_files("#photos", photo(RED))
    expect(page.locator(".result h3")).to_have_text("No answer")
    for _ in range(2):
        expect(message).to_be_visible()
        page.get_by_role("button", name="Try again").click(timeout=5000)
    expect(page.locator(".result h3")).to_have_text("rouge é")
    expect(message).to_be_hidden()
