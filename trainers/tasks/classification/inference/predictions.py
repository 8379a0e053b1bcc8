"""Labels photos, and saves the answers and their class maps."""

import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.errors import InputError
from nin_keras.evaluation import Ensemble, map_classes, rank
from nin_keras.evaluation.class_maps import MapPredictor
from nin_keras.evaluation.class_order import unnamed_outputs_warning
from nin_keras.evaluation.objectives import objective_of
from nin_keras.files import check_writable
from nin_keras.logs import get_logger
from nin_keras.progress import progress
from trainers.inference import output_file
from trainers.inference.models import Models
from trainers.inference.output_file import COLUMNS, distinct_stems, for_file_name
from trainers.inference.photos import Photo, decoding_threads
from trainers.report.result import USER_MISTAKE, Result
from trainers.tasks.classification.inference.classifiers import listing, open_predictors
from trainers.tasks.classification.summary import counts_text, predictions_text

log = get_logger(__name__)


class MapWriter:
    """Saves class maps as `folder/PHOTO-RANK-CLASS.png`."""

    def __init__(
        self, predictors: Sequence[MapPredictor], folder: Path, photos: Sequence[Photo]
    ) -> None:
        if len(predictors) > 1:
            raise InputError("`maps` shows what one model sees. Give one `model`, or drop `maps`.")
        self._predictor = predictor = predictors[0]
        # A model that has no maps says why, before any photo is read.
        map_classes(predictor, np.zeros((1, 1, 3), np.uint8), [])
        check_writable("maps", folder, folder)
        self._folder = folder
        self._photos = photos
        self._stems = distinct_stems(photos)
        self._labels = list(map(for_file_name, predictor.labels.names))
        self._check_earlier_pictures()

    def write(self, index: int, classes: Sequence[int]) -> list[dict[str, Any]]:
        """Draws `classes` over one of the photos, and gives each picture's path and box."""
        maps = map_classes(self._predictor, self._photos[index].read(), classes)
        written = []
        for place, (position, found) in enumerate(zip(classes, maps, strict=True), 1):
            path = self._folder / f"{self._stems[index]}-{place}-{self._labels[position]}.png"
            output_file.write_picture(path, found.draw(), "maps", compress_level=1)
            written.append({"picture": str(path), "box": [round(edge) for edge in found.box]})
        return written

    def _check_earlier_pictures(self) -> None:
        """Checks each file with a name that a map could get, since the answers decide the names."""
        stems, labels = set(self._stems), set(self._labels)
        for path in self._folder.glob("*.png"):
            ranks = re.finditer(r"(?=(-\d+-))", name := path.stem)
            if any(name[: at.start()] in stems and name[at.end(1) :] in labels for at in ranks):
                output_file.check_picture(path, "maps")


def label_photos(
    models: Models,
    photos: Sequence[Photo],
    crops: int = 1,
    top: int | None = None,
    maps: Path | None = None,
    output: Path | None = None,
    min_score: float | None = None,
) -> Result:
    """Gives an answer for each photo. An unreadable one gets an "error" and costs no others."""
    predictors = open_predictors(models)
    ensemble = Ensemble(predictors, crops=crops)
    warning = unnamed_outputs_warning(ensemble.labels)
    if warning and not models.labels and warning not in ensemble.warnings:
        log.warning(warning)
    writer = MapWriter(predictors, maps, photos) if maps else None
    top, min_score = listing(ensemble.labels, top, min_score)
    answers = _answers(ensemble, photos, top, min_score, writer)
    if output:
        _write_table(output, answers, top)
    status = USER_MISTAKE if any("error" in answer for answer in answers) else 0
    counted = None if objective_of(ensemble.labels).min_score else 1
    text = counts_text(answers, counted) if output else predictions_text(answers)
    return Result(answers, text, status)


def _answers(
    ensemble: Ensemble, photos: Sequence[Photo], top: int, min_score: float, maps: MapWriter | None
) -> list[dict[str, Any]]:
    errors: dict[int, str] = {}

    def read(index: int) -> np.ndarray:
        try:
            return photos[index].read()
        except (InputError, OSError) as error:
            errors[index] = str(error)
            return np.zeros((1, 1, 3), np.uint8)  # keeps its place in the batch

    answers: list[dict[str, Any]] = []
    rows = chain.from_iterable(ensemble.stream(range(len(photos)), read, decoding_threads(photos)))
    for index, probabilities in enumerate(progress(rows, "Labelling", total=len(photos))):
        if index in errors:
            answers.append({"path": photos[index].name, "predictions": [], "error": errors[index]})
            continue
        count = min(top, int((probabilities >= min_score).sum())) if min_score else top
        classes, scores = (array.tolist() for array in rank(probabilities, count))
        extras = maps.write(index, classes) if maps and classes else [{}] * len(classes)
        predictions = [
            {"label": ensemble.labels.names[position], "score": score, **extra}
            for position, score, extra in zip(classes, scores, extras, strict=True)
        ]
        answers.append({"path": photos[index].name, "predictions": predictions})

    messages = [errors[index] for index in sorted(errors)]
    if len(messages) == len(photos):
        raise InputError("\n".join(messages))
    for message in messages:
        log.error(message)
    return answers


def _write_table(path: Path, answers: Sequence[dict[str, Any]], top: int) -> None:
    """Writes a row for each photo, with its classes side by side."""

    def row(answer: dict[str, Any]) -> list[Any]:
        pairs = [(guess["label"], round(guess["score"], 6)) for guess in answer["predictions"]]
        pairs += [("", "")] * (top - len(pairs))
        return [answer["path"], *chain.from_iterable(pairs), answer.get("error", "")]

    runners_up = [f"{name}_{place}" for place in range(2, top + 1) for name in ("label", "score")]
    output_file.write_table(path, answers, [*COLUMNS, *runners_up, "error"], map(row, answers))
