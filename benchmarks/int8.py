"""Our int8 files beside TensorFlow's converter's: accuracy, agreement, size and time.

NIN_KERAS_DATA=FOLDER python -m benchmarks.int8

The folder holds bvlc_googlenet.caffemodel, imagenet-sample/ to score and flowers/ to calibrate on.
MobileNetV4's weights come from the Hugging Face hub.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import nin_keras
from benchmarks.commands import reference_data
from nin_keras.data import load_dataset
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.files import write_atomically
from nin_keras.layers import LocalResponseNormalization
from tflite.benchmark.latency import cpu_name, latencies
from tflite.classification.exporting import ClassifierExport, probabilities_of
from tflite.converter import convert
from tflite.verification import verify

NETWORKS = ("googlenet", "mobilenet_v4")
STOCK = "stock_int8"


def with_stock_lrn(model: keras.Model) -> keras.Model:
    """The same network and weights, with TensorFlow's own LRN operator."""

    def call(layer: keras.layers.Layer, x: keras.KerasTensor, **options: object) -> object:
        if not isinstance(layer, LocalResponseNormalization):
            return layer(x, **options)
        settings = layer.depth_radius, layer.bias, layer.alpha, layer.beta
        return keras.layers.Lambda(lambda x: tf.nn.local_response_normalization(x, *settings))(x)

    plain = keras.Model(model.input, model.output)
    return keras.models.clone_model(plain, clone_function=lambda layer: layer, call_function=call)


def stock_int8(model: keras.Model, images: Sequence[np.ndarray]) -> bytes:
    """Full-integer conversion as TensorFlow's guide gives it."""
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([np.float32(image[None])] for image in images)
    converter.inference_input_type = tf.uint8
    with redirect_stdout(sys.stderr):  # it lists every variable
        return converter.convert()


def compare(name: str, model: nin_keras.Classifier, data: Path, flags: argparse.Namespace) -> None:
    """Prints a table of the network's files, and our int8 file's speed against the stock one's."""
    flowers = load_dataset(data / "flowers").train.sample(ClassifierExport.calibration_images)
    photos = [flowers.image(index) for index in range(len(flowers))]
    scored = load_dataset(data / "imagenet-sample", validation_fraction=None)
    converters: dict[str, Callable[[], bytes]] = {
        "int8": partial(convert, model, "int8", photos),
        STOCK: lambda: stock_int8(with_stock_lrn(model), [*map(model.resize_rule.apply, photos)]),
        "none": partial(convert, model, "none"),
    }
    files, seconds = {}, {}
    for kind, converter in converters.items():
        start = time.perf_counter()
        files[kind] = converter()
        seconds[kind] = time.perf_counter() - start
        if flags.output_dir:
            write_atomically(flags.output_dir / f"{name}-{kind}.tflite", files[kind])

    turns = [latencies(list(files.values()), threads=1, seconds=0.6) for _ in range(flags.rounds)]
    medians = np.transpose([[own.median_ms for own in turn] for turn in turns])
    times = dict(zip(files, medians, strict=True))
    known = probabilities_of(evaluate(KerasPredictor(model), scored.validation, scored.labels))
    compared = ClassifierExport(model), scored.validation, scored.labels
    # The stock file has no labels or resize rule of its own; `verify` uses the model's.
    scores = {k: verify(files[k], *compared, known=known, most_seconds=math.inf) for k in files}

    print(f"{name}, on {len(known)} photos and one thread of {cpu_name()}:")
    columns = ("MB", "agreement", "in FP16", "top-1", "stretched", "ms an image", "s to convert")
    print(f"{'':<12}" + "".join(f"{column:>13}" for column in columns))
    for kind, own in scores.items():
        shares = (own.agreement, own.fp16_agreement, own.top1, own.phone_resize_top1)
        print(
            f"{kind:<12}{len(files[kind]) / 1e6:>13.2f}"
            + "".join(f"{math.nan if share is None else share:>13.1%}" for share in shares)
            + f"{np.median(times[kind]):>13.1f}{seconds[kind]:>13.0f}"
        )
    low, ratio, high = np.percentile(times[STOCK] / times["int8"], [0, 50, 100])
    print(f"Our int8 is {ratio:.2f}× as fast as stock ({low:.2f} to {high:.2f}).")


def pretrained(name: str, data: Path) -> nin_keras.Classifier:
    if name == "googlenet":
        return nin_keras.GoogLeNet(weights=data / "bvlc_googlenet.caffemodel")
    return nin_keras.MobileNetV4(weights="imagenet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", choices=NETWORKS, help="only this one (default: both)")
    parser.add_argument("--rounds", type=int, default=5, help="of timing (default: 5)")
    parser.add_argument("--output_dir", type=Path, help="keep the .tflite files here")
    flags, data = parser.parse_args(), reference_data()
    for name in [flags.network] if flags.network else NETWORKS:
        compare(name, pretrained(name, data), data, flags)


if __name__ == "__main__":
    main()
