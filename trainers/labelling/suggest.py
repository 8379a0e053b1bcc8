"""What `suggest` does."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from nin_keras import own_files
from nin_keras.data import Dataset, Split
from nin_keras.data.dataset import pixel_hashes
from nin_keras.data.layouts.classes.answers import KINDS, NONE_OF_THESE
from nin_keras.data.unlabelled import answered, new_photos, open_unlabelled
from nin_keras.errors import InputError
from nin_keras.evaluation.objectives import objective_of
from nin_keras.labels import Labels
from nin_keras.logs import collecting_warnings, get_logger
from trainers.inference.output_file import check_output
from trainers.labelling import picking
from trainers.labelling.folders import require_apart
from trainers.labelling.looking import Network, best_features
from trainers.labelling.widget import Command, Question, data_option, widget
from trainers.options.run import RunOptions
from trainers.report.page import distinct_names, render
from trainers.report.pictures import LONG_SIDE
from trainers.report.sheet import marked
from trainers.tasks.classification.teaching.features import Features
from trainers.tasks.datasets import open_dataset

log = get_logger(__name__)

PAGE = "suggest.html"
# Of the heap, and of the labelled photos. All their pairs are compared.
MOST_COMPARED = 5_000
ENOUGH_VALIDATION = 50
LIKELY_CLASSES = 9


class Picks(NamedTuple):
    photos: Split
    splits: list[str]
    """The split that each is for, or nothing if they are to be divided as any data is."""
    scores: np.ndarray | None
    """Each photo's score for each class, if the labels are enough for a guess."""
    features: Features


def suggest_photos(
    unlabelled: Path,
    *,
    count: int,
    seed: int,
    data: Any = None,
    arch: str | None = None,
    weights: str | None = None,
    output_dir: Path | None = None,
    **reading: Any,
) -> dict[str, Any]:
    run = RunOptions(data=str(unlabelled)).folder
    page = (output_dir or Path(f"{run}-suggest")) / PAGE
    check_output(page, "output_dir")
    require_apart(page, data)
    if data is None and (needless := sorted(reading.keys() - {"multi_label"})):
        raise InputError(f"`{needless[0]}` needs `data`. Give the first labels as `data`.")
    with collecting_warnings() as warnings:
        fraction = RunOptions.validation_fraction
        dataset = None if data is None else open_dataset(data, fraction, seed, **reading)
        heap = open_unlabelled(unlabelled)
        if not len(free := new_photos(heap, dataset, KINDS)[0]):
            raise InputError(f"Every photo in {unlabelled} is labelled or skipped, or is a copy.")
        if len(free) < count:
            log.warning(f"Only {len(free):,} different photos in {unlabelled} have no label yet.")
        picks = _pick(free, heap, dataset, min(count, len(free)), Network(arch, weights), seed)
    no_classes = Labels((), (), multi_label=bool(reading.get("multi_label")))
    labels = dataset.labels if dataset else no_classes
    questions, names = _questions(picks, labels), distinct_names(labels)
    photos = [
        {
            "path": picks.photos.name(row),
            "guess": None if each.guess is None else [names[target] for target in each.guess],
            "split": each.split or None,
        }
        for row, each in enumerate(questions)
    ]
    shared = {"data": data_option(data), **reading, "unlabelled": unlabelled, "seed": seed or None}
    own = {"count": count, "arch": arch, "weights": data_option(weights), "output_dir": page.parent}
    rest = {"unlabelled": unlabelled if len(free) > count else None}
    commands = [
        Command("Train with these labels", "train", shared | rest, run),
        Command("Pick the next photos", "suggest", shared | own),
    ]
    labelled = len(dataset.train) + len(dataset.validation) if dataset else 0
    counts = {"unlabelled": len(free), "labelled": labelled, "warnings": warnings.messages}
    content = render(
        "suggest.html",
        title=run.name,
        pictures=[
            marked(Image.fromarray(image), [], LONG_SIDE) | {"file": each["path"], **each}
            for image, each in zip(picks.photos.photos(), photos, strict=True)
        ],
        widget=widget(picks.photos, labels, questions, commands),
        **counts,
    )
    check_output(page, "output_dir")  # again, since it may have been edited during the work
    own_files.write_table(page, content)
    return {"photos": photos, "features": picks.features.name, "page": str(page)} | counts


def _pick(
    free: Split, heap: Split, dataset: Dataset | None, count: int, network: Network, seed: int
) -> Picks:
    if len(free) > MOST_COMPARED:
        log.info(f"Picking among {MOST_COMPARED:,} of the {len(free):,} photos.")
        # The same ones in each round, so that the cache has their features.
        free = free.take(np.sort(np.argsort(pixel_hashes(free))[:MOST_COMPARED]))
    extractors = network.extractors(len(free))
    if dataset is None:
        features = Features(extractors)
        rows = picking.most_useful(features(free), count)
        return Picks(free.take(rows), [""] * count, None, features)

    labels = dataset.labels
    labelled = (dataset.train or dataset.validation).sample(MOST_COMPARED, seed)
    features = best_features(extractors, labelled, labels, seed)
    known, candidates = features(labelled), features(free)
    strays = answered(heap, dataset, [NONE_OF_THESE])
    scores = None
    if len(np.unique(labelled.targets, axis=0)) > 1:
        probe = objective_of(labels).probe(known, labelled.targets, len(labels))
        scores = picking.scores(candidates, probe, labels.multi_label)
    # A score on photos that were picked for being hard, or typical, would mislead.
    wanted = round(count * RunOptions.validation_fraction)
    scored = max(0, min(wanted, ENOUGH_VALIDATION - len(dataset.validation)))
    drawn, rest = np.split(np.random.default_rng(seed).permutation(len(free)), [scored])
    rest.sort()
    rows = picking.most_useful(
        candidates[rest],
        count - scored,
        known,
        features(strays) if len(strays) else None,
        None if scores is None else picking.doubts(scores[rest], labels.multi_label),
    )
    rows = np.concatenate([rest[rows], drawn])
    splits = ["train"] * (count - scored) + ["validation"] * scored
    return Picks(free.take(rows), splits, None if scores is None else scores[rows], features)


def _questions(picks: Picks, labels: Labels) -> list[Question]:
    questions = [Question([row], split=split) for row, split in enumerate(picks.splits)]
    for row, scores in enumerate(() if picks.scores is None else picks.scores):
        likely = np.argsort(-scores, kind="stable").tolist()
        guess = np.flatnonzero(scores >= 0.5).tolist() if labels.multi_label else likely[:1]
        questions[row] = questions[row]._replace(guess=guess, likely=likely[:LIKELY_CLASSES])
    return questions
