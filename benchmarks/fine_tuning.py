"""Fine-tuning on flowers: by default, within MobileNetV2's budget, and with few photos.

NIN_KERAS_DATA=FOLDER python -m benchmarks.fine_tuning [default] [budget] [few] [unbalanced]

The folder holds bvlc_googlenet.caffemodel and flowers/. A run that is already in --output_dir is
resumed or reported, not repeated.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np

from benchmarks.commands import conclude, reference_data, run
from benchmarks.int8 import stock_int8
from nin_keras.data import load_dataset
from nin_keras.files import write_atomically
from nin_keras.models import load_classifier
from tflite.benchmark.latency import cpu_name, latencies
from tflite.converter import convert

CASES = ("default", "budget", "few", "unbalanced")
PHOTOS_PER_CLASS = {"few": (20, 20, 20, 20, 20), "unbalanced": (200, 100, 40, 20, 10)}
ROUNDS = 7
RUNS = Path("runs/fine_tuning")


def fine_tune(data: Path, folder: Path, *flags: str) -> dict[str, Any]:
    weights = reference_data() / "bvlc_googlenet.caffemodel"
    flags = (f"--data={data}", "--arch=googlenet", f"--weights={weights}", *flags)
    metrics: dict[str, Any] = run("train", *flags, f"--output_dir={folder}")
    settings, phone = metrics["settings"], metrics["tflite"]
    weakest = min(row["top1"] for row in metrics["keras"]["per_class"])
    print(
        f"{folder.name}: to {settings['last_module'] or '5b'} at {settings['image_size']} px, "
        f"{settings['epochs']} epochs in {metrics['seconds']:.0f} s; "
        f"Keras {metrics['keras']['top1']:.1%} (weakest class {weakest:.0%}), "
        f"int8 {phone['top1']:.1%} on {phone['images']} photos, {phone['size_bytes'] / 1e6:.2f} MB"
    )
    return metrics


def thinned(flowers: Path, folder: Path, counts: tuple[int, ...]) -> Path:
    """A copy of the data with only the first few training photos of each class."""
    shutil.copytree(flowers / "val", folder / "val", dirs_exist_ok=True)
    for source, count in zip(sorted((flowers / "train").iterdir()), counts, strict=True):
        (folder / "train" / source.name).mkdir(parents=True, exist_ok=True)
        for photo in sorted(source.iterdir())[:count]:
            shutil.copyfile(photo, folder / "train" / source.name / photo.name)
    return folder


def mobilenets(flowers: Path) -> list[bytes]:
    """MobileNetV2 in int8 from TensorFlow's converter and from ours; the better sets the budget."""
    data = load_dataset(flowers)
    model = keras.applications.MobileNetV2(weights=None, classes=len(data.labels))
    # Weights change neither time nor size, unless their biases are zero and the converter shares
    # them, or their activations fade to nothing.
    random = np.random.default_rng(0)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.beta.assign(random.normal(0, 0.5, layer.beta.shape))
    classifier = load_classifier(model, input_range=(-1, 1))
    photos = [classifier.resize_rule.apply(data.train.image(index)) for index in range(8)]
    return [stock_int8(classifier, photos), convert(classifier, "int8", photos)]


def timed(files: list[bytes]) -> np.ndarray:
    """Median milliseconds, by file and round."""
    return np.transpose([[own.median_ms for own in latencies(files)] for _ in range(ROUNDS)])


def within_mobilenets_budget(flowers: Path, folder: Path) -> dict[str, bool]:
    peers = mobilenets(flowers)
    size = min(map(len, peers))
    # Kept, since a run resumes only with the same flags.
    budget = folder.with_suffix(".flags")
    if not budget.exists():
        milliseconds = np.median(timed(peers), axis=1).min()
        write_atomically(budget, f"--max_latency_ms={milliseconds:.2f} --max_size_mb={size / 1e6}")
    metrics = fine_tune(flowers, folder, *budget.read_text().split())
    times = timed([(folder / "model.tflite").read_bytes(), *peers])
    low, ratio, high = np.percentile(times[0] / times[1:].min(0), [0, 50, 100])
    print(
        f"MobileNetV2: {size / 1e6:.2f} MB, {np.median(times[1:], axis=1).min():.2f} ms on one "
        f"thread of {cpu_name()}. Ours takes {ratio:.2f}× its time ({low:.2f} to {high:.2f})."
    )
    return {
        "87% within the budget": metrics["tflite"]["top1"] >= 0.87,
        "no slower than MobileNetV2": ratio <= 1,
        "no larger than MobileNetV2": metrics["tflite"]["size_bytes"] <= size,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {CASES}; default: all")
    parser.add_argument("--output_dir", type=Path, default=RUNS)
    flags = parser.parse_args()
    if unknown := set(flags.cases) - set(CASES):
        parser.error(f"unknown cases: {unknown}")
    flowers = reference_data() / "flowers"
    targets = {}
    for case in flags.cases or CASES:
        folder = flags.output_dir / case
        if case == "default":
            targets["91% by default"] = fine_tune(flowers, folder)["tflite"]["top1"] >= 0.91
        elif case == "budget":
            targets |= within_mobilenets_budget(flowers, folder)
        else:
            photos = flags.output_dir / f"{case}_photos"
            fine_tune(thinned(flowers, photos, PHOTOS_PER_CLASS[case]), folder)
    conclude(targets)


if __name__ == "__main__":
    main()
