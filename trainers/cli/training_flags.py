"""The command line of `train`, `imagenet` and `detector train`."""

import argparse
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from trainers.cli import flags as kinds
from trainers.cli.flags import Parser
from trainers.recipes.architectures import GOOGLENET_MODULES
from trainers.recipes.papers import PAPER_RECIPES
from trainers.recipes.recipe import Recipe
from trainers.runs.options import TrainingOptions

below_one = kinds.number(float, "a number from 0 to below 1", lambda value: 0 <= value < 1)


def batch_norm(text: str) -> bool | str:
    if text.lower() not in ("true", "false", "synchronized"):
        raise argparse.ArgumentTypeError(f"expected true, false or synchronized, received {text!r}")
    return "synchronized" if text.lower() == "synchronized" else kinds.boolean(text)


def _value(kind: Any, metavar: str, help: str) -> dict[str, Any]:
    return {"type": kind, "metavar": metavar, "help": help}


def _switch(help: str) -> dict[str, Any]:
    return _value(kinds.boolean, "true|false", help) | {"nargs": "?", "const": True}


GROUPS: dict[str, dict[str, dict[str, Any]]] = {
    "run": {
        "checkpoint_seconds": _value(kinds.non_negative_float, "S", "between checkpoints (300)"),
        "overwrite": {"action": "store_true", "help": "replace the run in --output_dir"},
        "max_latency_ms": _value(kinds.positive_float, "MS", "fine-tune a model this fast"),
        "max_size_mb": _value(kinds.positive_float, "MB", "fine-tune a model this small"),
    },
    "recipe (the defaults depend on the data)": {
        "recipe": {"choices": list(PAPER_RECIPES), "help": "a paper's own recipe"},
        "learning_rate": _value(kinds.positive_float, "RATE", "default: scaled to the batch"),
        "schedule": {
            "choices": ["cosine", "step", "exponential", "constant"],
            "help": "how the rate falls",
        },
        "warmup": _value(below_one, "SHARE", "of the run, while the rate rises"),
        "weight_decay": _value(kinds.non_negative_float, "DECAY", "of the kernels"),
        "clip_norm": _value(kinds.non_negative_float, "NORM", "the largest gradient; 0: no limit"),
        "label_smoothing": _value(below_one, "SHARE", "spread over all classes"),
        "average_decay": _value(below_one, "DECAY", "of the Polyak average; 0: none"),
        "mirror": _switch("flip images; say false for digits and text"),
        "batch_norm": _switch("synchronized: statistics of the global batch")
        | {"type": batch_norm, "metavar": "true|false|synchronized"},
        "dropout": _value(below_one, "RATE", "in place of the paper's rates"),
        "width": _value(kinds.positive_float, "FACTOR", "multiplies every layer's channels"),
        "head": {"choices": ["average", "dense", "dense_dropout"], "help": "the classifier on top"},
        "aux_heads": _switch("GoogLeNet's auxiliary classifiers"),
        "last_module": {"choices": GOOGLENET_MODULES, "help": "cut GoogLeNet after this module"},
    },
    "devices": {
        "strategy": {
            "choices": ["auto", "one_device", "mirrored", "multi_worker"],
            "help": "auto: multi_worker if TF_CONFIG is set, mirrored on several GPUs",
        },
        "cpu_replicas": _value(kinds.positive_int, "N", "to try mirrored without GPUs"),
        "accumulate": _value(kinds.positive_int, "N", "work through each batch in N parts"),
        "precision": {
            "choices": ["auto", "float32", "bfloat16", "float16"],
            "help": "auto: 16 bits where the hardware makes them faster",
        },
        "worker_timeout": _value(kinds.positive_float, "S", "the wait for other workers (300)"),
    },
}


def training_parser(
    command: str, description: str | None, changes: Mapping[str, dict[str, Any] | None]
) -> Parser:
    """`changes` has the flags whose arguments differ for this command, and None to drop one."""
    shared = ["data", "arch", "weights", "output_dir", "epochs", "max_steps", "batch_size"]
    shared += ["image_size", "seed", "validation_fraction", "quantization", "min_agreement"]
    parser = Parser(command, description)
    for title, flags in {"": {name: kinds.SHARED[name] for name in shared}, **GROUPS}.items():
        group = parser.add_argument_group(title) if title else parser
        for name, options in flags.items():
            if (own := changes.get(name, {})) is not None:
                group.add_argument(f"--{name}", **options | own)
    return parser


def training_options(flags: argparse.Namespace, imagenet_defaults: bool = False) -> TrainingOptions:
    def given(dataclass: type) -> dict[str, Any]:
        values = {field.name: getattr(flags, field.name, None) for field in fields(dataclass)}
        return {name: value for name, value in values.items() if value is not None}

    return TrainingOptions(
        **given(TrainingOptions), overrides=given(Recipe), imagenet_defaults=imagenet_defaults
    )
