"""Look for wrong labels, copies and outliers among labelled photos, before training."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from trainers import api
from trainers.cli.command import run
from trainers.cli.parser import Parser, options_of
from trainers.report.result import Result

__all__ = ["main", "parser"]

SUSPECTS_SHOWN = 5


def parser() -> Parser:
    return Parser("audit", __doc__)


def main(flags: Namespace) -> Result:
    document = api.audit(**options_of(flags))
    return Result(document, _summary(document))


def _summary(audit: Mapping[str, Any]) -> str:
    lines = [
        f"Examined {audit['images']:,} photos.",
        f"Suspect labels:        {len(audit['suspects']):,}",
        *(
            f"  {each['path']}: labelled {each['label']!r}, looks like {each['suggested']!r}"
            for each in audit["suspects"][:SUSPECTS_SHOWN]
        ),
        f"Groups of copies:      {len(audit['duplicates']):,}",
        f"  under two labels:    {len(audit['conflicts']):,}",
        *[f"  in both splits:      {len(audit['leaks']):,}"] * bool(audit["leaks"]),
        f"Unlike their class:    {len(audit['outliers']):,}",
        f"Pictures:              {audit['page']}",
        f"Table:                 {audit['table']}",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    run(parser(), main)
