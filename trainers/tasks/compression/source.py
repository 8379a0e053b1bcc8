"""Opens the model and the data, and refuses what compression could not finish."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nin_keras import Classifier
from nin_keras.data import Dataset
from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.evaluation.class_order import other_orders
from nin_keras.evaluation.matching import match_classes
from nin_keras.logs import get_logger
from nin_keras.models import as_float32, load_classifier
from nin_keras.models.load_classifier import require_classifier
from nin_keras.models.model_file import load_model
from trainers.options.run import RunOptions
from trainers.tasks.datasets import open_dataset

log = get_logger(__name__)

IMAGES_TO_TRY_AN_ORDER = 500


@dataclass(frozen=True)
class Source:
    model: Classifier
    dataset: Dataset
    classes: dict[int, int]
    """The model's output for each class that has images."""

    @classmethod
    def open(cls, options: RunOptions) -> Self:
        model = _open_model(options)
        _require_separate_folder(options)
        dataset = _open_data(options)
        present = np.union1d(dataset.train.targets, dataset.validation.targets)
        classes = match_classes(dataset.labels, model.labels, present.tolist())
        _check_class_order(model, dataset, options)
        if (trained := len(np.unique(dataset.train.targets))) < (
            known := len(model.labels.known())
        ):
            log.warning(
                "%s has training images of only %d of the model's %d classes. The others may lose "
                "more accuracy than the table shows.",
                *(options.source, trained, known),
            )
        return cls(model, dataset, classes)


def _open_model(options: RunOptions) -> Classifier:
    path = options.model
    require_classifier(model := load_model(path), f"`model={path}`")
    if not (isinstance(model, Classifier) and model.builder):
        raise InputError(
            f"`model={path}` is not one of nin-keras's architectures, and tfmot cannot read other "
            "Keras 3 models. Give a model from trainers.train, or convert this one as it is with "
            "trainers.export."
        )
    arguments = model.builder_arguments
    height, width, channels = arguments["input_shape"]
    classifies = arguments["include_top"] and arguments["classifier_activation"] == "softmax"
    if not (height and width and channels == 3 and classifies):
        raise InputError(
            f"`model={path}` must take RGB images of one size and end in a softmax. Build it with "
            "input_shape=(HEIGHT, WIDTH, 3) and the default top, as trainers.train does."
        )
    return as_float32(load_classifier(model))


def _check_class_order(model: Classifier, dataset: Dataset, options: RunOptions) -> None:
    """Refuses numbered classes in another order, towards which the stages would train."""
    if model.builder_arguments["labels"] or not other_orders(dataset.labels, model.labels):
        return
    some = dataset.train.sample(min(IMAGES_TO_TRY_AN_ORDER, len(dataset.train)), options.seed)
    if evaluate(KerasPredictor(model), some, dataset.labels).warnings:
        raise InputError(
            f"`model={options.model}` needs its class names. In Python, build it again with "
            "weights=FILE and labels=[...] in the order of training, and save that."
        )


def _require_separate_folder(options: RunOptions) -> None:
    """Refuses a folder in which `overwrite` could reach the model or its run."""
    output = options.folder.resolve()
    for home in (options.model.parent.resolve(), options.model.resolve().parent):
        if output == home or (output.is_relative_to(home) and (home / "run.json").exists()):
            raise InputError(
                f"`output_dir={options.folder}` would write into the folder that `model` comes "
                f"from. Choose another, such as {home}-compressed."
            )


def _open_data(options: RunOptions) -> Dataset:
    dataset = open_dataset(
        options.data, options.validation_fraction, options.seed, options.label_column
    )
    if not (len(dataset.train) and len(dataset.validation)):
        missing = "validation" if len(dataset.train) else "training"
        raise InputError(
            f"`data={options.source}` has no {missing} images. Give the data that the model was "
            "trained on."
        )
    return dataset
