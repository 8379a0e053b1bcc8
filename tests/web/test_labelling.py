"""The pages of `suggest` and `audit` in Chromium, and the commands that they show."""

import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from nin_keras.data import load_dataset
from tests.trainers.auditing.test_audit import COLOURS, HOSTILE, save, weights  # noqa: F401
from tests.web.conftest import PHONE
from trainers import api
from trainers.cli.parser import parse

ODD_NAME = '@sum(1), "x"; </script>'


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "it's $HOME"
    for number, colour in enumerate(COLOURS.values()):
        for index in range(6):
            save(root / f"heap/{number}, {index}.png", colour, 100 * number + index)
    return root


@pytest.fixture
def open_page(browser):
    """Opens a file as a person does. The test fails if the page throws or breaks its own policy."""
    contexts, faults = [], []

    def visit(path, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        # All within one second, however slow the machine. Each page's tables need their own names.
        page.clock.set_fixed_time(f"2026-01-01T12:00:00.{len(contexts):03}Z")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.goto(Path(path).as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


def saved(page, folder):
    """Saves the table in `folder`, and returns the data that the page's command would train on."""
    with page.expect_download() as download:
        page.locator("#save").click()
    download.value.save_as(folder / download.value.suggested_filename)
    page.locator("#folder").fill(str(folder))
    train, again = (shlex.split(line) for line in page.locator(".command code").all_inner_texts())
    assert train[:3] == ["python", "-m", "trainers.train"]
    flags = parse(["train", *train[3:]])[1]
    reading = {"more_labels": flags.more_labels or (), "multi_label": flags.multi_label}
    dataset = load_dataset(flags.data, validation_fraction=0, **reading)
    labels = {
        dataset.train.name(row): [dataset.labels.ids[target] for target in classes]
        for row, classes in enumerate(dataset.train.truth.classes_of_each())
    }
    return labels, (again[2].removeprefix("trainers."), *again[3:])


def test_a_first_round_by_keyboard_and_a_second_by_touch(root, weights, open_page, command):  # noqa: F811
    first = api.suggest(root / "heap", count=8, weights=weights, output_dir=root / "out")
    paths, page = [each["path"] for each in first["photos"]], open_page(first["page"])
    page.locator("#start").press("Enter")
    page.keyboard.press("Enter")  # there is nothing to confirm yet
    for name in (HOSTILE, "été", "ÉTÉ "):
        page.keyboard.type(f"/{name}\n")
    page.reload()
    expect(page.locator("#progress")).to_have_text("3 of 8 answered, not saved yet.")
    page.locator("#start").press("Enter")
    page.keyboard.type("10?")
    page.keyboard.press("ArrowRight")
    page.keyboard.type(f"{ODD_NAME}\n")

    labels, again = saved(page, root / "Downloads")

    expected = {paths[0]: [HOSTILE], paths[1]: ["été"], paths[2]: ["été"], paths[3]: [HOSTILE]}
    expected[paths[7]] = [ODD_NAME]
    assert labels == expected
    second = command(*again, "--count=2", "--json").json
    assert not {each["path"] for each in second["photos"]} & {*paths[:6], paths[7]}
    page = open_page(second["page"], **PHONE)
    page.locator(".ask").first.tap()
    page.locator("#confirm").tap()
    page.locator("#options button", has_text=ODD_NAME).tap()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    guessed, changed = second["photos"]
    expected |= {guessed["path"]: guessed["guess"], changed["path"]: [ODD_NAME]}
    assert saved(page, root / "Downloads")[0] == expected

    # The commands name a table that no longer has all the answers.
    page.locator(".ask").first.tap()
    page.locator("#clear").tap()
    expect(page.locator("#next")).to_be_hidden()


def test_several_labels_or_none_and_a_held_key_answers_once(root, weights, open_page):  # noqa: F811
    options = {"count": 4, "multi_label": True, "weights": weights, "output_dir": root / "out"}
    picks = api.suggest(root / "heap", **options)
    page = open_page(picks["page"])
    page.locator("#start").click()
    page.keyboard.type("rust\nminer\n\n121\n")
    for _ in range(3):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    page.keyboard.press("Escape")
    paths, expected = [x["path"] for x in picks["photos"]], [["miner", "rust"], ["miner"], []]
    assert saved(page, root)[0] == dict(zip(paths, expected, strict=False))


def test_an_audits_page_corrects_a_label_with_its_copies(tmp_path, weights, open_page):  # noqa: F811
    for number, (name, colour) in enumerate(COLOURS.items()):
        for index in range(8):
            save(tmp_path / f"photos/{name}/{index}.png", colour, 100 * number + index)
    wrong = [save(tmp_path / f"photos/red/x{n}.png", COLOURS["green"], 9, 40 + n) for n in (0, 9)]
    audit = api.audit(tmp_path / "photos", weights=weights, output_dir=tmp_path / "out")
    page = open_page(audit["page"])
    page.locator("#suspects .ask").first.click()
    expect(page.locator("#confirm")).to_have_text("Confirm: red")
    page.locator("#options button", has_text="the guess").click()
    page.keyboard.press("Escape")
    labels, _ = saved(page, tmp_path)
    moved = {path: names for path, names in labels.items() if [Path(path).parent.name] != names}
    assert (moved, len(labels)) == ({path: ["green"] for path in wrong}, 26)
