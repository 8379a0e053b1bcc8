"""What each command calls, and how it sums the result up."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from trainers import api
from trainers.cli import summaries
from trainers.cli.summaries import run_result
from trainers.report.result import Result


class Command(NamedTuple):
    description: str
    function: Callable[..., Any]
    """Takes the flags as keywords."""
    summary: Callable[[Any], Result] = lambda result: result


_evaluate, _predict = partial(api.result_of, "evaluate"), partial(api.result_of, "predict")

COMMANDS = {
    "train": Command("Train or fine-tune a classifier, and export it.", api.train, run_result),
    "imagenet": Command("train, with the defaults for ImageNet.", api.imagenet, run_result),
    "detector train": Command("Train an object detector.", api.train_detector, run_result),
    "compress": Command("Make a model smaller to download.", api.compress, run_result),
    "evaluate": Command("Score a model or an ensemble, or compare two.", _evaluate),
    "predict": Command("Label photos, or find the objects in them.", _predict),
    "export": Command("Convert a model to TFLite, and verify it.", api.export, summaries.export),
    "audit": Command("Look for wrong labels, copies and outliers.", api.audit, summaries.audit),
    "suggest": Command("Pick the photos to label next.", api.suggest, summaries.suggest),
    "web": Command("Write a web page that runs a TFLite file.", api.web, summaries.site),
    "benchmark": Command("Time and measure TFLite files.", api.benchmark, summaries.benchmark),
    "devices": Command("Check and time this machine's GPUs.", api.devices, summaries.devices),
}
COMMANDS |= {
    f"detector {name}": COMMANDS[name]._replace(description=f"Another name for {name}.")
    for name in ("evaluate", "predict", "export")
}
