"""What `audit` does."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras import Classifier
from nin_keras.data import Dataset, Split
from nin_keras.data.copies import copy_groups, linked
from nin_keras.data.dataset import joined
from nin_keras.data.wording import some
from nin_keras.errors import InputError
from nin_keras.logs import collecting_warnings, get_logger
from nin_keras.models.build import build_classifier
from nin_keras.models.restore import stored_network
from trainers.auditing import copies, labels
from trainers.auditing.findings import COLUMNS, AuditResult, Doubt
from trainers.auditing.folder import AuditFolder
from trainers.auditing.page import audit_page
from trainers.options.run import RunOptions
from trainers.report.page import distinct_names
from trainers.tasks.classification.probe import features
from trainers.tasks.datasets import open_dataset
from trainers.tasks.networks import architecture

log = get_logger(__name__)

NETWORK = "mobilenet_v4"
MOST_PHOTOS = 250_000  # their features are all in memory
LEAST_IN_CLASS = 5
MOST_SUSPECTS = 0.4


def audit_photos(
    data: str | Dataset,
    *,
    arch: str | None = None,
    weights: str = "imagenet",
    output_dir: Path | None = None,
    seed: int = 0,
    **reading: Any,
) -> dict[str, Any]:
    run = RunOptions(data=data)
    folder = AuditFolder(output_dir or Path(f"{run.folder}-audit"), data)
    with collecting_warnings() as warnings:
        dataset = open_dataset(data, 0, seed, **reading)
        dataset = dataset.as_listed or dataset
        findings = _examine(dataset, _network(arch, weights), seed)
    page = partial(audit_page, findings, run.folder.name, warnings.messages)
    folder.write(COLUMNS, findings.rows(), page)
    return findings.to_json() | {
        "left_out": list(map(str, dataset.left_out)),
        "warnings": warnings.messages,
        "page": str(folder.page),
        "table": str(folder.table),
    }


def _network(arch: str | None, weights: str) -> Classifier:
    stored = stored_network(weights)
    arch = arch or (stored.arch if stored else NETWORK)
    if weights == "imagenet" and weights not in architecture(arch).pretrained:
        raise InputError(f"`arch={arch}` has no ImageNet weights. Drop it, or give `weights=FILE`.")
    layout = stored.layout if stored and stored.arch == arch else {}
    # The last layer is not used, and naming its size lets the weights lack one.
    return build_classifier(architecture(arch), weights=weights, classes=2, **layout)


def _examine(dataset: Dataset, model: Classifier, seed: int) -> AuditResult:
    if (photos := joined(dataset.train, dataset.validation)) is None:
        raise InputError("The two splits of `data` come from different data sets. Audit each.")
    if len(photos) > MOST_PHOTOS:
        raise InputError(
            f"An audit takes up to {MOST_PHOTOS:,} photos, and the data has {len(photos):,}. "
            "Audit some of the classes at a time."
        )
    names = distinct_names(dataset.labels)
    known = copy_groups(photos, across_folders=dataset.has_own_splits)
    originals = linked(known, copies.originals(copies.signatures(photos)))
    # Copies in a class are judged as one photo, or each would vouch for the others' label.
    distinct = _groups(list(zip(originals.tolist(), photos.targets.tolist(), strict=True)))
    distinct = _in_large_classes(distinct, photos, names)
    judged = [group[0] for group in distinct]
    suspects, outliers = _judge(photos.take(judged), originals[judged], model, seed)
    repeated = (group for group in _groups(originals.tolist()) if len(group) > 1)
    return AuditResult(
        photos,
        names,
        len(dataset.train),
        _with_copies(suspects, distinct),
        _with_copies(outliers, distinct),
        sorted(repeated, key=len, reverse=True),
    )


def _in_large_classes(groups: list[list[int]], photos: Split, names: list[str]) -> list[list[int]]:
    """Drops tiny classes, all of whose photos a probe would call wrong."""
    counts = np.bincount(photos.targets[[group[0] for group in groups]], minlength=len(names))
    if small := [name for name, count in zip(names, counts, strict=True) if count < LEAST_IN_CLASS]:
        log.warning(
            f"Classes with fewer than {LEAST_IN_CLASS} different photos are checked only for "
            f"copies: {some(small)}."
        )
    return [group for group in groups if counts[photos.targets[group[0]]] >= LEAST_IN_CLASS]


def _judge(
    photos: Split, originals: np.ndarray, model: Classifier, seed: int
) -> tuple[list[Doubt], list[Doubt]]:
    if not len(photos):
        return [], []
    if not np.isfinite(seen := features(model, photos)).all():
        raise InputError("The network's features are not finite. Give other `weights`.")
    suspects = labels.suspects(seen, photos.targets, linked(originals), seed)
    if not np.ptp(photos.targets):
        log.warning("Wrong labels cannot be found without a second class to compare with.")
    if len(suspects) > MOST_SUSPECTS * len(photos):
        log.warning(
            f"The network doubts {len(suspects) / len(photos):.0%} of the labels. It probably "
            "cannot tell these classes apart, so most of the suspects may be labelled rightly."
        )
    return suspects, labels.outliers(seen, photos.targets)


def _groups(keys: list[Any]) -> list[list[int]]:
    """The positions that have each key."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return list(positions.values())


def _with_copies(findings: list[Doubt], groups: list[list[int]]) -> list[Doubt]:
    """Turns doubts about groups into doubts about their photos, the highest score first."""
    placed = []
    for finding in sorted(findings, key=lambda each: -each.score):
        first, *others = groups[finding.photo]
        placed.append(finding._replace(photo=first, copies=others, score=round(finding.score, 4)))
    return placed
