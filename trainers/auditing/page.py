"""The audit's page of pictures."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from trainers.auditing.findings import AuditResult
from trainers.report.page import render
from trainers.report.pictures import embedded

LONG_SIDE = 480
SHOWN = {"suspects": 240, "outliers": 48, "groups": 30, "in_group": 4}


def audit_page(
    findings: AuditResult, title: str, warnings: Sequence[str], table_hash: str
) -> bytes:
    def picture(photo: int) -> dict[str, Any]:
        return embedded(Image.fromarray(findings.photos.image(photo)), LONG_SIDE)

    def varied_first(group: list[int]) -> list[int]:
        """Puts one of each label and split first, so that a large group shows what is wrong."""
        firsts = {(findings.label(photo), findings.split(photo)): photo for photo in group[::-1]}
        return list(dict.fromkeys([*sorted(firsts.values()), *group]))

    groups: dict[str, list[tuple[int, list[int]]]] = {"conflict": [], "leak": [], "duplicate": []}
    for number, group in enumerate(findings.duplicates, 1):
        groups[findings.kind(group)].append((number, varied_first(group)))
    return render(
        "audit.html",
        title=title,
        findings=findings,
        groups=groups,
        suspects=findings.details(findings.suspects),
        warnings=warnings,
        picture=picture,
        shown=SHOWN,
        table_hash=table_hash,
    )
