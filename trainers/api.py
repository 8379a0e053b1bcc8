"""The commands as functions. Their keywords are the commands' flags, and are checked alike.

Import this module before Keras or TensorFlow, so that it can turn oneDNN on and the logs down.
A mistake raises `nin_keras.InputError`.

Example:
    >>> from trainers import api
    >>> result = api.train("sample", epochs=2, output_dir="runs/first")
    >>> result.metrics["keras"]["top1"], result.model, result.folder
"""

# Each function imports what it needs, so that a command parses its flags before TensorFlow loads.

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from tflite.quiet import without_notices
from trainers.options.run import TEACHERS, RunOptions
from trainers.options.validation import validated
from trainers.report.result import Result

if TYPE_CHECKING:
    from tflite.export_result import ExportResult
    from trainers.runs.lifecycle import RunResult

__all__ = [
    "audit",
    "benchmark",
    "compress",
    "devices",
    "evaluate",
    "evaluate_detector",
    "export",
    "export_detector",
    "imagenet",
    "predict",
    "predict_detector",
    "suggest",
    "train",
    "train_detector",
    "web",
]

PACKAGES = ("nin_keras", "tflite", "trainers")

# TensorFlow turns oneDNN on by itself only on some of the CPUs that gain from it.
if "tensorflow" not in sys.modules:
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # It logs the lack of a GPU as an error. Real errors are raised as exceptions.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Or it would reserve nearly all of each GPU's memory.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def train(data: Any, *, model: Any = None, **options: Any) -> "RunResult":
    """Trains a classifier, or resumes its run, then exports it and writes a report.

    Args:
        data: A path, "sample", "tfds:NAME", a `Dataset`, or `(images, labels)` in memory.
        model: Your own network: a Keras model, a .keras file, or a function from `Labels` to a
            model. A copy is trained. It gets RGB in 0–255 unless `input_range` says otherwise.
        **options: The flags of `trainers.train`, and two more. `loss` is a Keras loss, or a
            function of one-hot targets and probabilities. `on_epoch` gets each epoch's row of the
            history, and returns True to stop the run there.

    Returns:
        A result with `model`, `folder`, and `metrics`, which is the contents of metrics.json.
    """
    return _train("classification", "train", data=data, model=model, **options)


def imagenet(data: Any, *, model: Any = None, **options: Any) -> "RunResult":
    """`train`, with the defaults for ImageNet whatever the size of the images."""
    return _train("classification", "imagenet", data=data, model=model, **options)


def train_detector(data: Any, **options: Any) -> "RunResult":
    """Trains an object detector. The result is as `train`'s."""
    return _train("detection", "detector train", data=data, **options)


def compress(data: Any, *, model: Any, **options: Any) -> "RunResult":
    """Prunes, clusters and trains a saved model for quantisation. The result is as `train`'s."""
    with _command("compress", data=data, model=model, **options) as checked:
        from trainers.runs.lifecycle import run_job
        from trainers.tasks.compression.job import CompressionJob

        return run_job(CompressionJob(RunOptions.of("compress", checked)))


def evaluate(data: Any, *, model: Any = None, **options: Any) -> dict[str, Any]:
    """Scores any task's Keras model, file or run's folder, or a list of them as an ensemble."""
    return result_of("evaluate", data=data, model=model, **options).document


def predict(images: Any, *, model: Any = None, **options: Any) -> Any:
    """Runs any task's model on files, folders, arrays or Pillow images.

    A classifier gives a list of answers, in which an unreadable file gets an "error". A detector
    gives a COCO document. For videos, either gives `videos`, which names the files written.
    """
    return result_of("predict", images=images, model=model, **options).document


def export(output: Any, *, model: Any = None, **options: Any) -> "ExportResult":
    """Writes any task's Keras model as a verified .tflite file."""
    with _command("export", output=output, model=model, **options) as checked:
        from trainers.tasks import commands

        return commands.export(**checked)


def evaluate_detector(data: Any, *, model: Any, **options: Any) -> dict[str, Any]:
    """Another name for `evaluate`."""
    return evaluate(data, model=model, **options)


def predict_detector(images: Any, *, model: Any, **options: Any) -> dict[str, Any]:
    """Another name for `predict`."""
    return predict(images, model=model, **options)


def export_detector(output: Any, *, model: Any, **options: Any) -> dict[str, Any]:
    """`export`, with its result as JSON."""
    return export(output, model=model, **options).to_json()


def audit(data: Any, **options: Any) -> dict[str, Any]:
    """Looks for wrong labels, copies and strays among photos, and writes a page and a table."""
    with _command("audit", data=data, **options) as checked:
        from trainers.auditing.audit import audit_photos

        return audit_photos(**checked)


def suggest(unlabelled: Any, **options: Any) -> dict[str, Any]:
    """Picks the photos in a folder that are most worth labelling, and writes a page to do it on."""
    with _command("suggest", unlabelled=unlabelled, **options) as checked:
        from trainers.labelling.suggest import suggest_photos

        return suggest_photos(**checked)


def web(model: Any, **options: Any) -> dict[str, Any]:
    """Writes a static site that runs a .tflite file in a browser, and serves it if asked."""
    with _command("web", model=model, **options) as checked:
        from trainers.website.site import make_site

        return make_site(**checked)


def benchmark(model: Any, **options: Any) -> dict[str, Any]:
    """Measures a .tflite file or a run's folder, or a list of them in turns."""
    with _command("benchmark", model=model, **options) as checked:
        from tflite.benchmark.latency import cpu_name
        from tflite.benchmark.measurements import benchmark

        results = benchmark(checked["model"], checked["threads"], checked["seconds"])
        return {"cpu": cpu_name(), "models": [result.to_json() for result in results]}


def devices(**options: Any) -> dict[str, Any]:
    """Checks that this machine's devices train correctly, and measures how fast."""
    with _command("devices", **options) as checked:
        from trainers.tasks.device_check import check_devices

        return check_devices(**checked)


def result_of(command: str, /, **options: Any) -> Result:
    """Runs `evaluate` or `predict`, and returns what its command prints."""
    with _command(command, **options) as checked:
        from trainers.tasks import commands

        return getattr(commands, command)(**checked)


def _train(task: str, command: str, /, **options: Any) -> "RunResult":
    with _command(command, **options) as checked:
        from trainers.runs.lifecycle import run_job
        from trainers.tasks.table import TASKS

        return run_job(TASKS[task].job(RunOptions.of(command, checked)))


@contextmanager
def _command(command: str, /, **given: Any) -> Iterator[dict[str, Any]]:
    """Yields the checked options, and shows the work's messages unless logging is set up."""
    with without_notices():
        import keras

    from nin_keras.errors import InputError

    if (backend := keras.backend.backend()) != "tensorflow":
        raise InputError(
            f"trainers.api needs Keras on TensorFlow, and this process has it on {backend}. Start "
            "Python again with KERAS_BACKEND=tensorflow. A .keras file opens on any back end."
        )
    try:
        options = validated(command, given)
    except ValueError as error:
        raise InputError(str(error)) from None
    name = "model.tflite" if command in ("benchmark", "web") else "model.keras"
    options |= {k: _in_run_folder(options[k], name) for k in ("model", "compare") if k in options}
    for key, words in (("weights", ["imagenet"]), ("teacher", TEACHERS)):
        if options.get(key) not in (None, *words) and Path(options[key]).is_dir():
            options[key] = str(_in_run_folder(Path(options[key]), name))
    loggers = [logging.getLogger(package) for package in PACKAGES]
    unset = [logger for logger in loggers if logger.level == logging.NOTSET]
    handler = AboveProgressBars()
    # Asked each time, since TensorFlow may give the root logger a handler at any moment.
    handler.addFilter(lambda _: not logging.getLogger().handlers)
    for logger in unset:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        yield options
    finally:
        for logger in unset:
            logger.setLevel(logging.NOTSET)
            logger.removeHandler(handler)


def _in_run_folder(model: Any, name: str) -> Any:
    if isinstance(model, list):
        return [_in_run_folder(member, name) for member in model]
    return model / name if isinstance(model, Path) and (model / name).is_file() else model


class AboveProgressBars(logging.Handler):
    """Prints messages on stderr, and leaves progress bars whole."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "WARNING: ", logging.ERROR: "error: "}.get(record.levelno, "")
        tqdm.write(prefix + self.format(record), file=sys.stderr)
