"""Opens `Models` as classifiers."""

from pathlib import Path

from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor
from nin_keras.evaluation.objectives import objective_of
from nin_keras.evaluation.scoring import TOP
from nin_keras.labels import Labels
from nin_keras.models import Classifier, load_classifier
from nin_keras.models.build import build_classifier
from nin_keras.models.classifier import as_labels
from nin_keras.models.load_classifier import for_data
from nin_keras.models.restore import stored_network
from nin_keras.resizing import height_and_width
from tflite.classification.exporting import ClassifierExport
from tflite.pixels import OtherRangeError
from tflite.recognition import is_tflite
from tflite.runtime import TFLitePredictor
from tflite.task import NO_LABELS
from trainers.inference.labels_file import read_labels
from trainers.inference.models import Model, Models
from trainers.tasks.networks import architecture


def open_predictors(
    models: Models, data: Labels = NO_LABELS
) -> list[KerasPredictor | TFLitePredictor]:
    if not models.model:
        return [KerasPredictor(_built(models))]
    if models.from_logits and all(map(is_tflite, models.given)):
        raise InputError("A .tflite file must give probabilities. Drop `from_logits`.")
    pairs = zip(models.opened, models.model, strict=True)
    return [open_predictor(models, opened, given, data) for opened, given in pairs]


def open_predictor(
    models: Models, model: Model, given: Model, data: Labels
) -> KerasPredictor | TFLitePredictor:
    """Opens `model` with the options in `models`. Messages call it what it was `given` as."""
    if isinstance(model, Path) and is_tflite(model):
        return _converted(models, model)
    return KerasPredictor(for_data(_adapted(models, model, given), data))


def listing(labels: Labels, top: int | None, min_score: float | None) -> tuple[int, float]:
    """Fills in `top` and `min_score`. A model with a threshold lists all that reach it."""
    own = objective_of(labels).min_score
    count = min(top or (len(labels) if own else TOP), len(labels))
    return count, (own or 0) if min_score is None else min_score


def export_task(models: Models, class_maps: bool = False) -> ClassifierExport:
    if not models.model:
        return ClassifierExport(_built(models), class_maps)
    return ClassifierExport(_adapted(models, models.only_keras(), models.model[0]), class_maps)


def _labels(models: Models) -> Labels | None:
    labels = models.labels
    return read_labels(labels) if isinstance(labels, Path) else as_labels(labels)


def _built(models: Models) -> Classifier:
    network, stored = architecture(str(models.arch)), stored_network(str(models.weights))
    layout = stored.layout if stored and stored.arch == models.arch else {}
    shape = (*height_and_width(models.image_size), 3) if models.image_size else None
    model = build_classifier(network, weights=models.weights, input_shape=shape, **layout)
    return _adapted(models, model, model)


def _adapted(models: Models, model: Model, given: Model) -> Classifier:
    return load_classifier(
        model,
        input_range=models.input_range,
        labels=_labels(models),
        from_logits=models.from_logits,
        image_size=models.image_size,
        _file=given if isinstance(given, Path) else None,
    )


def _converted(models: Models, path: Path) -> TFLitePredictor:
    labels, size = _labels(models), models.image_size
    try:
        predictor = TFLitePredictor(path, labels=labels, input_range=models.input_range)
    except OtherRangeError:
        if len(models.given) == 1:
            raise
        predictor = TFLitePredictor(path, labels=labels)  # the range is another model's
    rule = predictor.resize_rule
    if size and (rule.height, rule.width) != height_and_width(size):
        raise InputError(
            f"{path} takes {rule.width}×{rule.height} images. Drop `image_size={size}`."
        )
    return predictor
