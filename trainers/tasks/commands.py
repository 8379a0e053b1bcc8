"""`evaluate`, `predict` and `export`, for a model of any task."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from nin_keras.data import Dataset
from nin_keras.errors import InputError
from tflite.exporting import ExportResult, check_request, export_task
from tflite.quantization import FULL_INTEGER
from trainers.inference.firmware import check_c_source, warn_of_old_source, write_c_source
from trainers.inference.models import Models
from trainers.inference.output_file import check_output
from trainers.inference.photos import list_photos
from trainers.inference.videos import annotate_videos, list_videos
from trainers.options.run import DATA_OPTIONS
from trainers.report.result import Result
from trainers.runs.leakage import split_as_trained, warn_of_leakage
from trainers.runs.lineage import Origin
from trainers.tasks.table import TASKS


class Request:
    """A command's options, shared out among the models, the data and the models' task."""

    def __init__(self, command: str, given: Mapping[str, Any]) -> None:
        # A flag that is off counts as not given, unless it chooses between readings of the data.
        given = {k: v for k, v in given.items() if v is not False or k in DATA_OPTIONS}
        if "output" in given:
            check_output(given["output"])
        naming = {each.name for each in fields(Models)}
        self.models = Models(**{name: given[name] for name in given.keys() & naming})
        if self.models.task not in TASKS:
            raise InputError(f"The model is for {self.models.task}. Upgrade nin-keras to use it.")
        self.task = TASKS[self.models.task]
        for name in given.keys() - {"model"}:
            if not self.task.options & {name, f"{command} {name}"}:
                raise InputError(f"`{name}` is not for {self.models.task}. Drop it.")
        reading = {name: given[name] for name in given.keys() & DATA_OPTIONS}
        self.load_data = partial(self.task.load_data, **reading)
        self.options = {name: given[name] for name in given.keys() - naming - DATA_OPTIONS}


def evaluate(
    data: Any,
    seed: int,
    validation_fraction: float | None = None,
    split: str = "validation",
    **options: Any,
) -> Result:
    """Scores models on a split, by default on the photos that they were not trained on."""
    request = Request("evaluate", options)
    models = request.models
    dataset, skipped = _to_score(request, data, split, validation_fraction, seed)
    scores = request.task.evaluate(models, dataset, **request.options)
    leaks = warn_of_leakage(models.given, dataset)
    warnings = [*dataset.warnings, *leaks, *scores.document.get("warnings", ())]
    document = scores.document | {
        "task": models.task,
        "skipped_images": skipped,
        "left_out": [str(file) for file in dataset.left_out],
        "warnings": list(dict.fromkeys(warnings)),
    }
    note = (
        f"These are the held-out images. --validation_fraction=1 scores the other {skipped:,} too."
    )
    return Result(document, f"{scores.text}\n{note}" if skipped else scores.text)


def _to_score(
    request: Request, data: Any, split: str, fraction: float | None, seed: int
) -> tuple[Dataset, int]:
    """Returns the data with `split` as its validation split, and how many photos a run used up."""
    models = request.models.given
    load = partial(request.load_data, data, None if fraction == 1 else fraction, seed)
    if split == "test":
        if not isinstance(data, str):
            raise InputError("Data that is already loaded has no test split. Give its path.")
        return load(_test_split=True), 0
    dataset = loaded = load()
    # A run's own fraction and seed stand for its split, even if they now divide the data otherwise.
    origins = filter(None, map(Origin.of, models))
    if not fraction or any(origin.was_split_by(fraction, seed) for origin in origins):
        dataset = split_as_trained(models, loaded, data)
    if split == "validation":
        return dataset, 0 if dataset is loaded else len(dataset.train)
    if not len(dataset.train):
        raise InputError("The data has no training split. Drop `split` to score all of it.")
    return replace(dataset, train=dataset.validation, validation=dataset.train), 0


def predict(images: Sequence[Any], **options: Any) -> Result:
    """Gives the models' answer for each photo, or for each frame of videos."""
    if videos := list_videos(images):
        output_dir, output = options.pop("output_dir", None), options.pop("output", None)
        request = Request("predict", options)
        if not request.task.frame_model:
            raise InputError(f"A model for {request.models.task} takes photos, and no video.")
        model = request.task.frame_model(request.models, **request.options)
        return annotate_videos(videos, model, output_dir, output)
    photos, request = list_photos(images), Request("predict", options)
    return request.task.predict(request.models, photos, **request.options)


def export(
    output: Path,
    seed: int,
    validation_fraction: float,
    data: Any = None,
    quantization: str | None = None,
    min_agreement: float | None = None,
    c_source: bool = False,
    **options: Any,
) -> ExportResult:
    """Writes a Keras model as a verified TFLite file."""
    if c_source:
        quantization = quantization or FULL_INTEGER
        check_c_source(output, quantization)
    check_request(output, quantization, min_agreement, has_data=data is not None)
    request = Request("export", options)
    models = request.models
    if quantization == FULL_INTEGER and "raw_boxes" in request.task.options:
        request.options["raw_boxes"] = True  # suppression has no integer form
    exported, dataset = request.task.export(models, **request.options), None
    if data is not None:
        dataset = request.load_data(data, validation_fraction, seed)
        dataset = split_as_trained(models.given, dataset, data)
        warn_of_leakage(models.given, dataset)
    result = export_task(
        exported, output, dataset, quantization=quantization, min_agreement=min_agreement, seed=seed
    )
    if c_source and result.passed:
        write_c_source(result.path, result.quantization)
    elif result.passed:
        warn_of_old_source(result.path)
    return result
