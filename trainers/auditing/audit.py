"""What `audit` does."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data import Dataset, Split
from nin_keras.data.copies import copy_groups, linked
from nin_keras.data.dataset import joined, pixel_hashes
from nin_keras.data.load_dataset import holds_boxes
from nin_keras.data.more_labels import CHECKED
from nin_keras.data.near_copies import originals as near_originals
from nin_keras.data.near_copies import signatures
from nin_keras.data.targets import LabelSets
from nin_keras.data.wording import some
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.errors import InputError
from nin_keras.labels import Labels
from nin_keras.logs import collecting_warnings, get_logger
from trainers.auditing import labels
from trainers.auditing.findings import AuditResult, Doubt
from trainers.auditing.folder import AuditFolder
from trainers.auditing.page import audit_page
from trainers.auditing.subjects import Subject, object_features, object_network, subjects_of
from trainers.labelling.looking import Network, best_features
from trainers.labelling.widget import Command, data_option
from trainers.options.run import RunOptions
from trainers.report.page import distinct_names
from trainers.tasks.datasets import open_dataset

log = get_logger(__name__)

MOST_PHOTOS = 250_000  # or objects: their features are all in memory
LEAST_IN_CLASS = 5
MOST_SUSPECTS = 0.4


def audit_photos(
    data: str | Dataset,
    *,
    arch: str | None = None,
    weights: str | None = None,
    output_dir: Path | None = None,
    seed: int = 0,
    **reading: Any,
) -> dict[str, Any]:
    run = RunOptions(data=data)
    folder = AuditFolder(output_dir or Path(f"{run.folder}-audit"), data)
    with collecting_warnings() as warnings:
        dataset = _open(data, seed, reading)
        dataset = dataset.as_listed or dataset
        findings = _examine(dataset, Network(arch, weights), seed)
    shared = {"data": data_option(data), **reading, "seed": seed or None}
    own = {"arch": arch, "weights": data_option(weights), "output_dir": folder.path}
    commands = [
        Command("Train with these corrections", "train", shared, run.folder),
        Command("Audit again", "audit", shared | own),
    ]
    page = partial(
        audit_page, findings, dataset.labels, commands, run.folder.name, warnings.messages
    )
    folder.write(findings.columns, findings.rows(), page)
    return findings.to_json() | {
        "left_out": list(map(str, dataset.left_out)),
        "warnings": warnings.messages,
        "page": str(folder.page),
        "table": str(folder.table),
    }


def _open(data: Any, seed: int, reading: dict[str, Any]) -> Dataset:
    if isinstance(data, str) and "more_labels" not in reading and holds_boxes(data, **reading):
        return load_detection_dataset(data, 0, seed, **reading)
    return open_dataset(data, 0, seed, **reading)


def _examine(dataset: Dataset, network: Network, seed: int) -> AuditResult:
    if (photos := joined(dataset.train, dataset.validation)) is None:
        raise InputError("The two splits of `data` come from different data sets. Audit each.")
    names, subjects = distinct_names(dataset.labels), subjects_of(photos)
    look = _looker(network, photos, subjects, dataset.labels, seed)
    for count, things in ((len(photos), "photos"), (len(subjects), "objects")):
        if count > MOST_PHOTOS:
            raise InputError(
                f"An audit takes up to {MOST_PHOTOS:,} {things}, and the data has {count:,}. "
                "Audit a part of it at a time."
            )
    known = copy_groups(photos, across_folders=dataset.has_own_splits)
    originals = linked(known, near_originals(signatures(photos)))
    # Copies with one label are judged as one, or each would vouch for the others' label.
    distinct = _groups([each._replace(photo=originals[each.photo]) for each in subjects])
    large = _large_classes([subjects[group[0]] for group in distinct], originals, names)
    if not isinstance(photos.truth, LabelSets):
        distinct = [group for group in distinct if subjects[group[0]].classes[0] in large]
    judged = [subjects[group[0]] for group in distinct]
    verdict, outliers, name = labels.Verdict([], 0.0), list[Doubt](), None
    if judged:
        name, seen = look(judged)
        verdict = _judge(photos, judged, seen, large, originals, seed)
        outliers = _outliers(seen, judged)
    # A person who has checked a label is not asked about it again.
    hashes = pixel_hashes(photos)[[each.photo for each in judged]].tolist()
    checked = {row for row, photo in enumerate(hashes) if dataset.answers.get(photo) == CHECKED}
    suspects = [each for each in verdict.suspects if each.subject not in checked]
    settled = sum(each.score for each in verdict.suspects if each.subject in checked)
    outliers = [each for each in outliers if each.subject not in checked]
    repeated = (group for group in _groups(originals.tolist()) if len(group) > 1)
    return AuditResult(
        photos,
        names,
        len(dataset.train),
        subjects,
        _with_copies(suspects, distinct),
        _with_copies(outliers, distinct),
        sorted(repeated, key=len, reverse=True),
        min(round(verdict.wrong - settled), len(suspects)),
        name,
    )


def _looker(
    network: Network, photos: Split, subjects: list[Subject], classes: Labels, seed: int
) -> Callable[[list[Subject]], tuple[str, np.ndarray]]:
    """Opens the networks, and returns what gives some subjects' features, after their name."""
    if any(each.box for each in subjects):
        model, name = object_network(network), network.settled()[0]
        return lambda judged: (name, object_features(model, photos, judged))
    extractors = network.extractors(len(photos))

    def look(judged: list[Subject]) -> tuple[str, np.ndarray]:
        some = photos.take([each.photo for each in judged])
        features = best_features(extractors, some, classes, seed)
        return features.name, features(some)

    return look


def _large_classes(subjects: list[Subject], originals: np.ndarray, names: list[str]) -> set[int]:
    """Returns all but the tiny classes, each of whose subjects a probe would call wrong."""
    pairs = {(originals[each.photo], target) for each in subjects for target in each.classes}
    counts = Counter(target for _, target in pairs)
    if small := [name for target, name in enumerate(names) if counts[target] < LEAST_IN_CLASS]:
        log.warning(
            f"Classes with fewer than {LEAST_IN_CLASS} different photos are checked only for "
            f"copies: {some(small)}."
        )
    return {target for target, count in counts.items() if count >= LEAST_IN_CLASS}


def _judge(
    photos: Split,
    subjects: list[Subject],
    seen: np.ndarray,
    large: set[int],
    originals: np.ndarray,
    seed: int,
) -> labels.Verdict:
    """Judges the labels by the features `seen`. Suspects go by their positions in `subjects`."""
    rows = [each.photo for each in subjects]
    # The objects of one photo overlap, and were labelled at one sitting, so they are one group too.
    groups = linked(originals[rows])
    if isinstance(photos.truth, LabelSets):
        shown = photos.targets[rows]
        # A label that nearly every photo has cannot be learnt either.
        judged = [x for x in sorted(large) if (shown[:, x] == 0).sum() >= LEAST_IN_CLASS]
        verdict, can_compare = labels.suspect_sets(seen, shown, groups, seed, judged), bool(judged)
    else:
        targets = np.array([each.classes[0] for each in subjects])
        prior = labels.UNEVEN_PRIOR if subjects[0].box else 0.0
        verdict, can_compare = labels.suspects(seen, targets, groups, seed, prior), len(large) > 1
    if not can_compare:
        log.warning("Wrong labels cannot be found without a second class to compare with.")
    if len(verdict.suspects) > MOST_SUSPECTS * len(subjects):
        log.warning(
            f"The network doubts {len(verdict.suspects) / len(subjects):.0%} of the labels. It "
            "probably cannot tell these classes apart, so most of the suspects may be labelled "
            "rightly, and the estimate of wrong labels means little."
        )
    return verdict


def _outliers(seen: np.ndarray, subjects: list[Subject]) -> list[Doubt]:
    """Compares each subject with those that have just the same classes, if there are enough."""
    kinds = np.full(len(subjects), -1)
    for kind, members in enumerate(_groups([each.classes for each in subjects])):
        if len(members) >= LEAST_IN_CLASS:
            kinds[members] = kind
    if not (rows := np.flatnonzero(kinds >= 0).tolist()):
        return []
    found = labels.outliers(seen[rows], kinds[rows])
    return [each._replace(subject=rows[each.subject]) for each in found]


def _groups(keys: list[Any]) -> list[list[int]]:
    """The positions that have each key."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return list(positions.values())


def _with_copies(findings: list[Doubt], groups: list[list[int]]) -> list[Doubt]:
    """Turns doubts about groups into doubts about their subjects, the highest score first."""
    placed = []
    for finding in sorted(findings, key=lambda each: -each.score):
        first, *others = groups[finding.subject]
        placed.append(finding._replace(subject=first, copies=others, score=round(finding.score, 4)))
    return placed
