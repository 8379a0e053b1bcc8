"""The README, and the manual's pages in the order in which it lists them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


CONTENTS = text_of("README.md").partition("## Manual")[2]
PAGES = ["README.md", *re.findall(r"\((docs/[\w-]+\.md)\)", CONTENTS)]
