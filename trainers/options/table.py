"""Every option, defined once so that it means the same in each command."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from trainers.options import values
from trainers.recipes.compression import STAGES, CompressionRecipe
from trainers.recipes.papers import PAPER_RECIPES

# Each is well above any real use. Past them, a run would only exhaust the memory.
LARGEST_IMAGE = 4096
LARGEST_BATCH = 65_536
LARGEST_WIDTH = 32
MOST_CPU_REPLICAS = 64
MOST_THREADS = 256
MOST_VIEWS = 100


@dataclass(frozen=True)
class Option:
    check: values.Check
    metavar: str | None
    help: str
    form: Literal["value", "repeated", "positional", "flag", "switch", "python"] = "value"
    """A "flag" takes no value, a "switch" may take true or false, and "python" has no flag."""
    choices: Sequence[Any] | None = None
    default: Any = None
    required: bool = False


def _choice(choices: Sequence[str], help: str, default: str | None = None) -> Option:
    return Option(values.name, None, help, choices=choices, default=default)


def _flag(help: str) -> Option:
    return Option(values.boolean, None, help, "flag")


def _switch(help: str) -> Option:
    return Option(values.boolean, "true|false", help, "switch")


GENERAL = {
    "data": Option(
        values.data, None, "sample (bundled), a folder, a table, an archive or tfds:NAME"
    ),
    "label_column": Option(values.name, "HEADING", "the column of a table that has the classes"),
    "arch": Option(values.name, "NAME", "the architecture, such as nin, googlenet or mobilenet_v4"),
    "weights": Option(
        values.path_or_name,
        None,
        "imagenet, a run's folder, or a .caffemodel, .safetensors, .weights.h5 or .keras file",
    ),
    "model": Option(values.model, "FILE", "a saved model, or a run's folder", "repeated"),
    "output_dir": Option(values.path, "FOLDER", "the run's folder"),
    "output": Option(values.path, "FILE", "the file to write"),
    "epochs": Option(values.positive_int, "N", "passes over the training images"),
    "max_steps": Option(values.positive_int, "N", "train for at most N updates"),
    "batch_size": Option(values.whole(1, LARGEST_BATCH), "N", "images a step, on all devices"),
    "image_size": Option(
        values.image_size(LARGEST_IMAGE),
        "PIXELS",
        "the input's side, or WIDTHxHEIGHT as in 320x180",
    ),
    "seed": Option(values.whole(0, 2**31 - 1), None, "fixes every random choice (0)", default=0),
    "validation_fraction": Option(
        values.proper_fraction, "FRACTION", "held out of data with no splits (0.2)"
    ),
    "quantization": _choice(
        ["int8", "dynamic", "float16", "int16x8", "none"],
        "how the TFLite file stores numbers (int8, or the next that agrees with Keras)",
    ),
    "min_agreement": Option(
        values.fraction,
        "FRACTION",
        "fail unless the TFLite file picks Keras's class for this fraction of the images",
    ),
    "crops": Option(values.positive_int, None, "views of each image", "value", [1, 10, 144], 1),
    "input_range": Option(
        lambda value: ",".join(map(str, values.items(value))),
        "LOW,HIGH",
        "for a Keras model from elsewhere: its pixel range, as in --input_range=-1,1",
    ),
    "labels": Option(
        values.labels, "FILE", "for a model from elsewhere: its class names, one to a line"
    ),
    "from_logits": _flag(
        "for a Keras model from elsewhere: it ends without a softmax or a sigmoid"
    ),
    "class_maps": _flag(
        "give the class maps as a second output; the Task Library refuses such a file"
    ),
    "images": Option(
        values.path, "IMAGE", "photos, or folders of them", "positional", required=True
    ),
    "top": Option(values.positive_int, "N", "classes to list (5)", default=5),
    "maps": Option(values.path, "FOLDER", "draw each listed class's map over the photo"),
    "min_score": Option(values.fraction, "SCORE", "the lowest kept (0.5)", default=0.5),
    "compare": Option(values.model, "FILE", "a second model, to score on the same images"),
    "runtime": Option(values.path, "FOLDER", "a local copy of @litertjs/core, to put in the site"),
    "serve": _flag("serve the site until Ctrl-C"),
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
    "stages": Option(values.some_in_order(STAGES), "LIST", f"some of {','.join(STAGES)} (all)"),
    "sparsity": Option(
        values.proper_fraction,
        "FRACTION",
        f"of each kernel that pruning sets to zero ({CompressionRecipe.sparsity})",
    ),
    # Zero and a value of each sign, up to as many as the converter knows to be shared.
    "clusters": Option(
        values.whole(3, 64),
        "N",
        f"values that clustering leaves in each kernel ({CompressionRecipe.clusters})",
    ),
}
RUN = {
    "config": Option(values.path, "FILE", "a YAML file of flags, which those given here override"),
    "checkpoint_seconds": Option(values.non_negative_float, "S", "between checkpoints (300)"),
    "overwrite": _flag("replace the run in --output_dir"),
    "accept_changed_data": _flag("go on with the run although photos have changed since it began"),
    "on_epoch": Option(values.function, None, "gets each epoch's row; True stops", "python"),
    "export": _switch("false: write no TFLite file, as in a sweep"),
    "max_latency_ms": Option(values.positive_float, "MS", "fine-tune a model this fast"),
    "max_size_mb": Option(values.positive_float, "MB", "fine-tune a model this small"),
}
NETWORK = {
    "batch_norm": Option(
        values.batch_norm,
        "true|false|synchronized",
        "synchronized: statistics of the global batch",
        "switch",
    ),
    "dropout": Option(values.below_one, "RATE", "in place of the paper's rates"),
    "width": Option(
        values.above_zero_up_to(LARGEST_WIDTH), "FACTOR", "multiplies every layer's channels"
    ),
    "head": _choice(["average", "dense", "dense_dropout"], "the classifier on top"),
    "aux_heads": _switch("GoogLeNet's auxiliary classifiers"),
    "last_module": Option(values.name, "STAGE", "cut the network after this, such as 4c"),
}
RECIPE = {
    "recipe": _choice(list(PAPER_RECIPES), "a paper's own recipe"),
    "optimizer": _choice(["sgd", "nesterov", "adamw", "muon"], "how gradients become updates"),
    "learning_rate": Option(values.positive_float, "RATE", "default: scaled to the batch"),
    "momentum": Option(values.below_one, "DECAY", "of the gradients' running mean"),
    "schedule": _choice(
        ["cosine", "linear", "step", "exponential", "constant"], "how the rate falls"
    ),
    "warmup": Option(values.below_one, "FRACTION", "of the run, while the rate rises"),
    "weight_decay": Option(values.non_negative_float, "DECAY", "of the kernels"),
    "clip_norm": Option(values.non_negative_float, "NORM", "the largest gradient; 0: no limit"),
    "label_smoothing": Option(values.below_one, "FRACTION", "spread over all classes"),
    "average_decay": Option(values.below_one, "DECAY", "of the Polyak average; 0: none"),
    "frozen_stage": Option(values.name, "STAGE", "the last one that keeps its weights, or none"),
    "patience": Option(values.positive_int, "N", "stop after N epochs with no better validation"),
    "keep_best": _switch("end with the weights of the epoch that validated best"),
    "cached_views": Option(
        values.whole(0, MOST_VIEWS),
        "N",
        "run the frozen stages only once, on N views of each photo; 0: at every step",
    ),
    "calibrate": _switch("make each score the chance of being right, from photos set aside"),
    "unknown": _switch("add a last class for photos unlike any in training"),
    "unknown_keep": Option(
        values.proper_fraction, "FRACTION", "of real photos that are not called unknown (0.95)"
    ),
    "mirror": _switch("flip images, unless that changes their class"),
    "min_area": Option(values.above_zero_up_to(1), "FRACTION", "of a photo, in a random crop"),
    "photometric": Option(
        values.number(float, "a number from 0 to 2", lambda value: 0 <= value <= 2),
        "STRENGTH",
        "of colour changes; 1: GoogLeNet's",
    ),
    "cutout": Option(values.below_one, "FRACTION", "of the image's side, in a hidden square"),
    "tilt": _switch("turn some photos a little"),
    "blur": _switch("put some photos out of focus, and shake some"),
    "dim": _switch("give some photos bad exposure and noise"),
    "tint": _switch("put some photos in coloured light"),
}
DEVICES = {
    "strategy": _choice(
        ["auto", "one_device", "mirrored", "multi_worker", "parameter_server"],
        "auto: what TF_CONFIG describes, or else mirrored on several GPUs",
    ),
    "cpu_replicas": Option(values.whole(1, MOST_CPU_REPLICAS), "N", "to try mirrored without GPUs"),
    "accumulate": Option(values.whole(1, LARGEST_BATCH), "N", "work through each batch in N parts"),
    "precision": _choice(
        ["auto", "float32", "bfloat16", "float16"],
        "auto: 16 bits where the hardware makes them faster",
    ),
    "xla": _switch("compile each step, which may be faster on a GPU (false)"),
    "all_reduce": _choice(
        ["auto", "nccl", "ring"], "between workers; auto: NCCL for GPUs on separate machines"
    ),
    "worker_timeout": Option(values.positive_float, "S", "the wait for other workers (300)"),
}

GROUPS = {
    "run": RUN,
    "network": NETWORK,
    "recipe (the defaults depend on the data)": RECIPE,
    "devices": DEVICES,
}
"""The headings in --help."""
OPTIONS = GENERAL | RUN | NETWORK | RECIPE | DEVICES
