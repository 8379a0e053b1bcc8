"""Opens the models that a command's flags name."""

from argparse import Namespace
from pathlib import Path

from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor
from nin_keras.labels import Labels
from nin_keras.models import Classifier, load_classifier
from nin_keras.models.pretrained import layout_of
from tflite.runtime import TFLitePredictor
from trainers.inference.labels_file import read_labels
from trainers.inference.paths import check_model_file, is_tflite
from trainers.recipes.architectures import ARCHITECTURES

__all__ = ["open_classifier", "open_predictors"]


def open_classifier(flags: Namespace) -> Classifier:
    """The one Keras model named by `--model`, or by `--arch` with `--weights`."""
    paths = _model_paths(flags)
    if not paths:
        return _load(_build(flags), flags)
    if len(paths) > 1:
        raise InputError(f"This command takes one `model`, and received {len(paths)}.")
    if is_tflite(paths[0]):
        raise InputError(f"`model={paths[0]}` is already converted. Give the .keras file instead.")
    return _load(paths[0], flags)


def open_predictors(flags: Namespace) -> list[KerasPredictor | TFLitePredictor]:
    """Every `--model`, whether .keras or .tflite, or else `--arch` with `--weights`."""
    paths = _model_paths(flags)
    if not paths:
        return [KerasPredictor(open_classifier(flags))]
    if all(map(is_tflite, paths)) and (flags.input_range or flags.from_logits):
        raise InputError(
            "`input_range` and `from_logits` are for .keras files: drop them. A .tflite file's "
            "metadata gives its pixel range, and it must give probabilities."
        )
    return [
        _load_tflite(path, flags) if is_tflite(path) else KerasPredictor(_load(path, flags))
        for path in paths
    ]


def _model_paths(flags: Namespace) -> list[Path]:
    if flags.model and (flags.arch or flags.weights):
        raise InputError(
            "`model` holds its own architecture and weights: drop `arch` and `weights`."
        )
    if not flags.model and not (flags.arch and flags.weights):
        raise InputError(
            "Name a trained model: `model=FILE`, or both `arch` and `weights`, as in "
            "`arch=googlenet` `weights=imagenet`."
        )
    for path in flags.model or []:
        check_model_file(path)
        if path.name.lower().endswith((".caffemodel", ".weights.h5")):
            raise InputError(
                f"`model={path}` holds only weights. Give it as `weights`, and name its network "
                "with `arch`."
            )
    return flags.model or []


def _labels(flags: Namespace) -> Labels | None:
    return read_labels(flags.labels) if flags.labels else None


def _build(flags: Namespace) -> Classifier:
    size = {"input_shape": (flags.image_size, flags.image_size, 3)} if flags.image_size else {}
    architecture = ARCHITECTURES[flags.arch]
    layout = layout_of(flags.weights, architecture.builder)
    return architecture.build(weights=flags.weights, **layout, **size)


def _load(model: Path | Classifier, flags: Namespace) -> Classifier:
    return load_classifier(
        model,
        input_range=flags.input_range,
        labels=_labels(flags),
        from_logits=flags.from_logits,
        image_size=flags.image_size,
    )


def _load_tflite(path: Path, flags: Namespace) -> TFLitePredictor:
    predictor = TFLitePredictor(path, labels=_labels(flags))
    rule = predictor.resize_rule
    if flags.image_size and {rule.height, rule.width} != {flags.image_size}:
        raise InputError(
            f"{path} takes {rule.height}×{rule.width} images. Drop `image_size={flags.image_size}`."
        )
    return predictor
