"""Opens the model and the data, and refuses what compression could not finish."""

import numpy as np

from nin_keras import Classifier
from nin_keras.data import Dataset
from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.evaluation.class_order import other_orders
from nin_keras.evaluation.matching import match_classes
from nin_keras.logs import get_logger
from nin_keras.models import as_float32, load_classifier
from nin_keras.models.backbones.blueprint import SCORES
from nin_keras.models.load_classifier import require_classifier
from nin_keras.models.model_file import load_model
from nin_keras.models.sublayers import has_transformer
from trainers.options.run import RunOptions
from trainers.tasks.datasets import open_dataset

log = get_logger(__name__)

IMAGES_TO_TRY_AN_ORDER = 500


def open_source(options: RunOptions) -> tuple[Classifier, Dataset]:
    """Returns the model to compress, and its data."""
    model = _open_model(options)
    _require_separate_folder(options)
    dataset = open_dataset(
        options.data, options.validation_fraction, options.seed, **options.reading
    )
    if not (len(dataset.train) and len(dataset.validation)):
        missing = "validation" if len(dataset.train) else "training"
        raise InputError(
            f"`data={options.source}` has no {missing} images. Give the data that the model was "
            "trained on."
        )
    if model.labels.multi_label != dataset.labels.multi_label:
        kinds = ["one class", "any number of labels"]
        raise InputError(
            f"`model={options.model}` gives each image {kinds[model.labels.multi_label]}, and "
            f"`data={options.source}` {kinds[dataset.labels.multi_label]}. Give the data that the "
            "model was trained on, with the same `multi_label`."
        )
    output_positions(model, dataset)  # refuses a class that the model lacks
    _check_class_order(model, dataset, options)
    trained = len(np.unique(dataset.train.truth.classes_shown()[:, 1]))
    known = len(model.labels.known())
    if trained < known:
        log.warning(
            f"{options.source} has training images of only {trained} of the model's {known} "
            "classes. The others may lose more accuracy than the table shows."
        )
    return model, dataset


def output_positions(model: Classifier, dataset: Dataset) -> list[int]:
    """Returns the model's output for each of the data's classes, or -1 if that has no images."""
    splits = dataset.train, dataset.validation
    present = np.union1d(*(split.truth.classes_shown()[:, 1] for split in splits))
    positions = match_classes(dataset.labels, model.labels, present.tolist())
    return [positions.get(index, -1) for index in range(len(dataset.labels))]


def _open_model(options: RunOptions) -> Classifier:
    path = options.model
    require_classifier(model := load_model(path), f"`model={path}`")
    if not (isinstance(model, Classifier) and model.builder):
        raise InputError(
            f"`model={path}` is not one of nin-keras's architectures, and tfmot cannot read other "
            "Keras 3 models. Give a model from trainers.train, or convert this one as it is with "
            "trainers.export."
        )
    if has_transformer(model):
        raise InputError(
            f"`model={path}` is a {model.builder}, and compression is for convolutional networks. "
            "For a small file, let it teach one: give it to trainers.train as `teacher`."
        )
    arguments = model.builder_arguments
    height, width, channels = arguments["input_shape"]
    classifies = arguments["include_top"] and arguments["classifier_activation"] in SCORES
    if not (height and width and channels == 3 and classifies):
        raise InputError(
            f"`model={path}` must take RGB images of one size and end in a softmax or a sigmoid. "
            "Build it with input_shape=(HEIGHT, WIDTH, 3) and a top, as trainers.train does."
        )
    return as_float32(load_classifier(model))


def _check_class_order(model: Classifier, dataset: Dataset, options: RunOptions) -> None:
    """Refuses numbered classes in another order, towards which the stages would train."""
    if model.builder_arguments["labels"] or not other_orders(dataset.labels, model.labels):
        return
    some = dataset.train.sample(IMAGES_TO_TRY_AN_ORDER, options.seed)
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
