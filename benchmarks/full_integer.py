"""A full_integer file in TFLite Micro beside LiteRT, and what Vela makes of each network.

python -m benchmarks.full_integer --file=FILE --data=DATA

FILE is a classifier's, and DATA is what it was trained on. It needs the extras micro and npu.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
from tflite_micro import runtime

import nin_keras
from nin_keras.data import Dataset, load_dataset
from nin_keras.detection.networks import DenseDetector
from nin_keras.evaluation.scoring import true_classes
from nin_keras.models.unknown import unknown_layer, with_unknown
from tflite.benchmark.micro_fit import micro_fit
from tflite.benchmark.npu_fit import npu_fit
from tflite.classification.exporting import ClassifierExport
from tflite.detection.raw_exporting import RawDetectorExport
from tflite.runtime import TFLitePredictor
from tflite.task import ExportTask

CLASSES = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, required=True, help="a full_integer classifier")
    parser.add_argument("--data", required=True, help="what it was trained on")
    given = parser.parse_args()
    dataset = load_dataset(given.data)
    for name, task in networks().items():
        content = task.convert("full_integer", [dataset.train.image(0)])
        print(f"{name}: {len(content) / 1e6:.2f} MB, {npu_fit(content)}", flush=True)
    compare_runtimes(given.file, dataset)


def networks() -> dict[str, ExportTask]:
    """Returns each network at its usual size, with random weights."""
    keras.utils.set_random_seed(0)
    labels = nin_keras.Labels.from_names(map(str, range(CLASSES)))
    layer = unknown_layer(mobilenet := with_unknown(nin_keras.MobileNetV4(labels=labels)))
    features = np.random.default_rng(0).random((200, layer.kernel.shape[0]))
    layer.adapt(features, np.arange(200) % CLASSES)
    layer.threshold.assign(0.7)
    return {
        "NIN": ClassifierExport(nin_keras.NIN(labels=labels)),
        "GoogLeNet": ClassifierExport(nin_keras.GoogLeNet(labels=labels, batch_norm=True)),
        "MobileNetV4 with unknown": ClassifierExport(mobilenet),
        "The detector": RawDetectorExport(
            DenseDetector(labels, "384x448", arch="mobilenet_v4", batch_norm=True)
        ),
    }


def compare_runtimes(path: Path, dataset: Dataset) -> None:
    litert, split, arena = TFLitePredictor(path), dataset.validation, micro_fit(path).arena_bytes
    micro = runtime.Interpreter.from_file(str(path), arena_size=arena)
    rows = []
    for index in range(len(split)):
        image = litert.resize_rule.apply(split.image(index))[None]
        micro.set_input(image, 0)
        micro.invoke()
        rows.append([litert(image)[0], micro.get_output(0)[0] / 256])
    scores, truth = np.swapaxes(rows, 0, 1), true_classes(split, dataset.labels, litert.labels)
    classes = scores.argmax(2)
    differ = classes[0] != classes[1]
    margins = np.diff(np.sort(scores[0, differ])[:, -2:]).ravel()
    top1 = (classes == truth).mean(1)
    print(
        f"Top-1 on {len(split)} images: {top1[0]:.1%} in LiteRT, and {top1[1]:.1%} in TFLite "
        f"Micro, in an arena of {arena:,} bytes.\nThey pick another class for {differ.sum()}, "
        f"where LiteRT's two best scores are {margins.round(3).tolist()} apart. A score differs by "
        f"at most {np.abs(scores[0] - scores[1]).max():.3f}."
    )


if __name__ == "__main__":
    main()
