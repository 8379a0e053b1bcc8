"""Which options each command takes."""

import os
from dataclasses import replace
from typing import Any

from trainers.options import recipe, run, values
from trainers.options.compression import Compression
from trainers.options.option import Option, choice, flag, options_of

MOST_THREADS = 256
# A page embeds its photos, at about 30 kB each.
MOST_SUGGESTED = 1_000

ANY_TASK = (
    *(run.Run, run.Start, recipe.Network, recipe.Length, recipe.Augmentation),
    *(recipe.Optimization, recipe.Freezing, run.Export, run.Distribution),
)
CLASSIFICATION = (
    *(*ANY_TASK, run.Arithmetic, run.Reading, run.Custom, run.Teaching, run.Budget),
    *(recipe.Head, recipe.Camera, recipe.Regularization, recipe.Caching, recipe.Calibration),
)

OPTIONS = options_of(*CLASSIFICATION, Compression, run.Background) | {
    "config": Option(values.path, "FILE", "a YAML file of flags, which those given here override"),
    "output": Option(values.path, "FILE", "the file to write"),
    "crops": Option(values.positive_int, None, "views of each image (1)", choices=[1, 10, 144]),
    "labels": Option(
        values.labels, "FILE", "for a model from elsewhere: its class names, one to a line"
    ),
    "from_logits": flag("for a Keras model from elsewhere: it ends without a softmax or a sigmoid"),
    "class_maps": flag("add them as a second output; the Task Library refuses such a file"),
    "c_source": flag("also write a .h and a .c file, for firmware; the mode is then full_integer"),
    "raw_boxes": flag("end a detector before suppression, so that GPUs and NPUs run all of it"),
    "images": Option(
        values.image, "IMAGE", "photos, folders or videos", "positional", required=True
    ),
    "split": choice(["test", "validation", "train"], "the split to score (validation)"),
    "count": Option(values.whole(1, MOST_SUGGESTED), "N", "photos to pick (25)", default=25),
    "top": Option(values.positive_int, "N", "classes to list (5)"),
    "maps": Option(values.path, "FOLDER", "draw each listed class's map over the photo"),
    "min_score": Option(values.fraction, "SCORE", "the lowest kept (0, or a detector's own)"),
    "compare": Option(values.model, "FILE", "a second model, to score on the same images"),
    "runtime": Option(values.path, "FOLDER", "a local copy of @litertjs/core, to put in the site"),
    "serve": flag("serve the site until Ctrl-C"),
    "host": Option(values.name, "ADDRESS", "to listen on; 0.0.0.0 lets a phone in (127.0.0.1)"),
    "port": Option(values.whole(0, 65_535), "N", "to listen on; 0: any that is free (8000)"),
    "threads": Option(
        values.list_of(values.whole(1, MOST_THREADS)),
        "N,N",
        "the thread counts to time (1,2,4, as far as there are cores)",
        default=[count for count in (1, 2, 4) if count <= (os.cpu_count() or 1)],
    ),
    "seconds": Option(
        values.positive_float, "S", "spent on each file at each thread count (2)", default=2.0
    ),
}


def _options(groups: Any, names: str, **changes: dict[str, Any]) -> dict[str, Option]:
    """Returns the options of `groups`, and those in `names` or `changes`, with the changes made."""
    grouped = options_of(*groups)
    single = {name: replace(OPTIONS[name], group=None) for name in [*changes, *names.split()]}
    return {
        name: replace(option, **changes.get(name, {}))
        for name, option in (single | grouped).items()
    }


def _required(help: str, **changes: Any) -> dict[str, Any]:
    return {"required": True, "help": help, **changes}


_DATA = {"required": True}
_SQUARE = {"check": values.whole(1, recipe.LARGEST_IMAGE), "help": "the side of the input"}
_FOREIGN = "arch image_size input_range labels from_logits"
_MODELS: dict[str, Any] = {
    "model": {
        "form": "repeated",
        "help": "a .keras or .tflite file, or a run's folder; repeat it for an ensemble",
    },
    "weights": {"help": "with --arch, in place of --model: imagenet, or a file"},
}
_FEATURES = {
    "arch": {"help": "the network that looks at the photos (dinov2, mobilenet_v4 or both)"},
    "weights": {"help": "its weights, as a file (its published ones)"},
}

COMMANDS = {
    "train": _options(CLASSIFICATION, "config", data=_DATA),
    "imagenet": _options(CLASSIFICATION, "config"),
    "detector train": _options(
        (*ANY_TASK, run.Background, run.Budget),
        "config precision format label_column box_format box_frame",
        data=_required(
            "a folder, .zip or .tar with photos and their boxes (YOLO, Pascal VOC, COCO, CSV or "
            "a labelling tool's export), or the one file that has all the labels",
            check=values.path_or_name,
        ),
        recipe={"choices": ["rcnn"], "help": "the paper's method, in place of the default"},
    ),
    "compress": _options(
        (run.Run, run.Reading, Compression, run.Distribution),
        "config batch_size",
        model=_required("a run's folder, or its model.keras", check=values.path, form="repeated"),
        data=_DATA,
        output_dir=_required("a folder for the results"),
        epochs={"help": "passes over the training images, in each stage"},
        max_steps={"help": "train each stage for at most N updates"},
        learning_rate={"help": "default: in proportion to the model's weights"},
        min_agreement={"help": "of --model's answers, which the TFLite file must give"},
    ),
    "evaluate": _options(
        (run.Reading, run.Background),
        f"{_FOREIGN} crops split compare",
        data=_DATA,
        **_MODELS,
        batch_size={"help": "the most images that a model gets at once"},
        output={
            "check": values.file_ending_in(".csv"),
            "help": "a .csv file, for each image's row",
        },
        validation_fraction={
            "check": values.above_zero_up_to(1),
            "help": "of data with no splits, score this much; 1: all (what was not trained on)",
        },
        seed={"help": "with --validation_fraction: chooses the images (0)"},
    ),
    "predict": _options(
        (),
        f"{_FOREIGN} images crops top maps min_score",
        **_MODELS,
        output={"check": values.file_ending_in(".csv", ".json"), "help": "a .csv or .json file"},
        output_dir={"help": "for a detector's or a video's files (detections, or predictions)"},
    ),
    "export": _options(
        (run.Reading, run.Background),
        f"{_FOREIGN} data quantization min_agreement seed class_maps raw_boxes c_source",
        model={"form": "repeated", "help": "a .keras file, or a run's folder"},
        weights=_MODELS["weights"],
        min_score={"help": "a detector's threshold, stored in the file (the one with the best F1)"},
        output=_required("the .tflite file to write", check=values.file_ending_in(".tflite")),
        validation_fraction={
            "default": 0.2,
            "help": "of data with no splits, verify on this much (0.2), if it was not trained on",
        },
    ),
    "audit": _options(
        (run.Reading,),
        "seed",
        data=_DATA,
        **_FEATURES,
        output_dir={"help": "for the page and the table"},
    ),
    "suggest": _options(
        (run.Reading,),
        "count seed",
        unlabelled=_required("the photos to pick from"),
        data={"help": "the photos that have labels, if any, as for train"},
        **_FEATURES,
        output_dir={"help": "for the page"},
    ),
    "web": _options(
        (),
        "runtime serve host port",
        model=_required("a .tflite file, or a run's folder", check=values.path),
        output_dir={"help": "the site's folder"},
        data={"help": "photos for the device check, in place of generated images"},
    ),
    "benchmark": _options(
        (),
        "threads seconds",
        model=_required(
            "a .tflite file or a run's folder; repeat it to compare several",
            check=values.path,
            form="repeated",
        ),
    ),
    "devices": _options(
        (),
        "cpu_replicas",
        image_size=_SQUARE | {"default": 224, "help": "of the images (224)"},
        batch_size={"default": 32, "help": "for each replica (32)"},
        width={"default": 1.0, "help": "of the network, which is GoogLeNet (1)"},
        seconds={"default": 5.0, "help": "spent timing each case (5)"},
    ),
}
