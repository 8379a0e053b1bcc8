"""Checks what the manual names against what exists: pages, links, source files and flags."""

import re

import pytest

from tests.manual.pages import PAGES, ROOT, text_of
from trainers.options.commands import COMMANDS

BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--([a-z]\w*)")
NAMES = "|".join(COMMANDS)
COMMAND = re.compile(
    rf"(?:^|trainers\.|nin-keras )(?:detector (?!train))?({NAMES})(?= |$)|(benchmarks\.\w+)"
)
DETECTOR_LACKS = re.compile(r"A detector takes the flags of `train`, except these:.*?\n\n", re.S)
# For the sections that show no command line, and are not about the page's opening ones.
SECTION_COMMANDS = {
    ("docs/detection.md", "Training"): ["detector train"],
    ("docs/detection.md", "The two methods"): ["detector train"],
    ("docs/detection.md", "Scoring"): ["evaluate"],
    ("docs/detection.md", "Predicting"): ["predict"],
    ("docs/multi-label.md", "The answers"): ["predict"],
    ("docs/multi-label.md", "Scores"): ["evaluate"],
}


def flags_of(command):
    if command.startswith("benchmarks."):
        source = text_of(f"{command.replace('.', '/')}.py")
        return set(re.findall(r'add_argument\(\s*"--(\w+)"', source))
    options = COMMANDS[command].items()
    own = {name for name, option in options if option.form not in ("python", "positional")}
    return own | {"json", "verbose", "help", "version"}


def code_lines(text):
    return "".join(BLOCK.findall(text)).replace("\\\n", "").splitlines()


def commands_shown(text):
    return [found[1] or found[2] for found in map(COMMAND.search, code_lines(text)) if found]


def misplaced_flags(page, text):
    """Yields each flag that its command lacks.

    A flag belongs to the command written before it. One that stands alone belongs to a command
    that its section shows, or else that its page opens with, or else to `train`.
    """
    sections = re.split(r"^## ", DETECTOR_LACKS.sub("", text), flags=re.MULTILINE)
    for section in sections:
        title = section.partition("\n")[0]
        shown = commands_shown(section) or commands_shown(sections[0]) or ["train"]
        own = SECTION_COMMANDS.get((page, title), shown)
        if any(command.startswith("benchmarks.") for command in own):
            own = [*own, "train"]  # its method says how the models were trained
        for code in [*code_lines(section), *re.findall("`([^`]+)`", BLOCK.sub("", section))]:
            if found := COMMAND.search(code):
                commands, code = [found[1] or found[2]], code[found.end() :]
            elif code.startswith("--"):
                commands = own
            else:
                continue  # another program's
            for flag in set(FLAG.findall(code)).difference(*map(flags_of, commands)):
                yield f"{title}: --{flag} is not a flag of {' or '.join(dict.fromkeys(commands))}"


@pytest.mark.parametrize("page", PAGES)
def test_each_flag_belongs_to_its_own_command(page):
    assert list(misplaced_flags(page, text_of(page))) == []


def test_a_flag_of_another_command_is_noticed():
    text = "```sh\nnin-keras predict a.jpg\n```\n## Use\n`--top`, `--epochs`, `export --top`"
    assert list(misplaced_flags("", text)) == [
        "Use: --epochs is not a flag of predict",
        "Use: --top is not a flag of export",
    ]


def test_the_flags_that_the_detector_lacks_are_listed():
    listed = FLAG.findall(DETECTOR_LACKS.search(text_of("docs/detection.md"))[0])
    assert listed == sorted(flags_of("train") - flags_of("detector train"))


def test_the_readme_lists_every_page():
    assert sorted(PAGES[1:]) == sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs or slugs.count(anchor.removesuffix("-1")) > 1, anchor


@pytest.mark.parametrize("page", ["docs/architecture.md", "docs/papers.md"])
def test_the_source_files_that_are_named_exist(page):
    folders = ("nin_keras", "tflite", "trainers", "benchmarks", "examples", "tests")
    files = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.py")]
    named = set(re.findall(r"`([\w/]+\.py)`", text_of(page)))
    named.discard("nin_keras/models/backbones/pyramid.py")  # the reader writes it
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
