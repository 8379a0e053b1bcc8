"""Which options each command takes."""

from dataclasses import replace
from typing import Any

from trainers.options import values
from trainers.options.table import DEVICES, LARGEST_IMAGE, NETWORK, OPTIONS, RECIPE, RUN, Option


def _options(*names: str, without: str = "", **changes: dict[str, Any]) -> dict[str, Option]:
    """`names` and `without` are lists with spaces. An option in `changes` is taken too."""
    taken = [*changes, *" ".join(names).split()]
    return {
        name: replace(OPTIONS[name], **changes.get(name, {}))
        for name in taken
        if name not in without.split()
    }


def _required(help: str | None = None) -> dict[str, Any]:
    return {"required": True} | ({"help": help} if help else {})


_TRAINING = (
    "arch weights output_dir epochs max_steps batch_size image_size seed validation_fraction",
    "quantization min_agreement",
    *RUN | NETWORK | RECIPE | DEVICES,
)
_OWN_NETWORK = {"form": "value", "help": "your own network, as a .keras file or a run's folder"}
_FOREIGN = "arch image_size input_range labels from_logits"
_ENSEMBLE = {"help": "a .keras or .tflite file, or a run's folder; repeat it for an ensemble"}
_IN_PLACE_OF_MODEL = {"help": "with --arch, in place of --model: imagenet, or a file"}
_HELD_OUT: dict[str, Any] = {
    "validation_fraction": {
        "check": values.above_zero_up_to(1),
        "help": "of data with no splits, score this much; 1: all (what the model did not train on)",
    },
    "seed": {"help": "with --validation_fraction: chooses the images (0)"},
}
_BOXES = _required(
    "a folder, .zip or .tar with photos and their boxes (YOLO, Pascal VOC, COCO, labelme or CSV), "
    "or one data.yaml, COCO .json or .csv file"
) | {"check": values.path_or_name}
_SQUARE = {"check": values.whole(1, LARGEST_IMAGE), "help": "the side of the input"}
_BOX_AGREEMENT = {"help": "fail unless the TFLite file and Keras agree on this fraction of boxes"}
_EXPORTED: dict[str, Any] = {
    "output": _required("the .tflite file to write"),
    "validation_fraction": {
        "default": 0.2,
        "help": "of data with no splits, verify on this much (0.2), unless the model trained on it",
    },
}

COMMANDS = {
    "train": _options("input_range label_column", *_TRAINING, data=_required(), model=_OWN_NETWORK),
    "imagenet": _options("data input_range label_column", *_TRAINING, model=_OWN_NETWORK),
    "evaluate": _options(
        _FOREIGN,
        "crops label_column",
        data=_required(),
        model=_ENSEMBLE,
        weights=_IN_PLACE_OF_MODEL,
        batch_size={"help": "the most images that a model gets at once"},
        output={"help": "a .csv file to write, with a row for each image"},
        compare={},
        **_HELD_OUT,
    ),
    "predict": _options(
        _FOREIGN,
        "images crops top maps",
        model=_ENSEMBLE,
        weights=_IN_PLACE_OF_MODEL,
        output={"help": "a .csv or .json file to write"},
        min_score={"default": None, "help": "list only classes that score at least this"},
    ),
    "export": _options(
        "model weights",
        _FOREIGN,
        "data label_column quantization min_agreement seed class_maps",
        **_EXPORTED,
    ),
    "audit": _options(
        "label_column seed",
        data=_required(),
        arch={"help": "the network whose features judge the photos (mobilenet_v4)"},
        weights={"help": "its weights: imagenet (the default), or a file"},
        output_dir={"help": "for the page and the table"},
    ),
    "web": _options(
        "runtime serve host port",
        model=_required("a .tflite file, or a run's folder")
        | {"check": values.path, "form": "value"},
        output_dir={"help": "the site's folder"},
        data={"help": "photos for the device check, in place of generated images"},
    ),
    "benchmark": _options(
        "threads seconds",
        model=_required("a .tflite file or a run's folder; repeat it to compare several")
        | {"check": values.path},
    ),
    "devices": _options(
        "cpu_replicas",
        image_size=_SQUARE | {"default": 224, "help": "of the images (224)"},
        batch_size={"default": 32, "help": "for each replica (32)"},
        width={"default": 1.0, "help": "of the network, which is GoogLeNet (1)"},
        seconds={"default": 5.0, "help": "spent timing each case (5)"},
    ),
    "compress": _options(
        "stages sparsity clusters batch_size seed validation_fraction label_column",
        "accept_changed_data all_reduce",
        "config checkpoint_seconds overwrite on_epoch strategy cpu_replicas worker_timeout",
        model=_required("a run's folder, or its model.keras") | {"check": values.path},
        data=_required(),
        output_dir=_required("a folder for the results"),
        epochs={"help": "passes over the training images, in each stage"},
        max_steps={"help": "train each stage for at most N updates"},
        learning_rate={"help": "default: in proportion to the model's weights"},
        min_agreement={
            "help": "fail unless the TFLite file picks --model's class for this fraction of images"
        },
    ),
    "detector train": _options(
        *_TRAINING,
        without="max_latency_ms max_size_mb label_smoothing dropout head aux_heads cutout "
        "cached_views calibrate unknown unknown_keep xla",
        data=_BOXES,
        image_size=_SQUARE,
        recipe={"choices": ["rcnn"], "help": "the paper's method, in place of the fast one"},
        min_agreement=_BOX_AGREEMENT,
    ),
    "detector evaluate": _options(
        model=_required() | _ENSEMBLE | {"check": values.path}, data=_BOXES, **_HELD_OUT
    ),
    "detector predict": _options(
        "images min_score",
        model=_required() | _ENSEMBLE | {"check": values.path},
        output_dir={"default": "detections", "help": "for the pictures (detections)"},
        output={"help": "a .json or .csv file (detections.json in --output_dir)"},
    ),
    "detector export": _options(
        "quantization seed",
        model=_required("a detector's .keras file, or its run's folder") | {"check": values.path},
        data=_BOXES,
        min_agreement=_BOX_AGREEMENT,
        **_EXPORTED,
    ),
}
