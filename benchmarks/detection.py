"""The default detector on both backbones, and the paper's R-CNN, on BCCD: accuracy and speed.

NIN_KERAS_DATA=FOLDER python -m benchmarks.detection

A run that is already in --output_dir is resumed or reported.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.commands import reference_data, run
from tflite.benchmark.latency import latencies
from trainers.cli import environment

ROUNDS = 5
PHOTOS_A_ROUND = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/detection"))
    folder, data = parser.parse_args().output_dir, reference_data()
    bvlc = ["--arch=googlenet", f"--weights={data / 'bvlc_googlenet.caffemodel'}"]
    methods = {
        "fast": bvlc,
        "mobilenet": ["--arch=mobilenet_v4", "--weights=imagenet"],
        "rcnn": [*bvlc, "--recipe=rcnn"],
    }
    given, runs = ["train", f"--data={data / 'bccd'}"], {}
    for name, flags in methods.items():
        runs[name] = metrics = run("detector", *given, *flags, f"--output_dir={folder / name}")
        scores = metrics["keras"]
        classes = ", ".join(f"{row['label']} {row['ap50']:.3f}" for row in scores["per_class"])
        print(
            f"{name}: map50 {scores['map50']:.3f} ({classes}), map {scores['map']:.3f}, after "
            f"{metrics['seconds'] / 60:.1f} minutes of steps"
        )
    files = latency_of_files(folder, ("fast", "mobilenet"))
    for name, milliseconds in files.items():
        file = runs[name]["tflite"]
        print(
            f"{name} in {file['quantization']}: map50 {file['map50']:.3f}, map {file['map']:.3f}, "
            f"{file['size_bytes'] / 1e6:.1f} MB, {milliseconds:.1f} ms on {file['cpu']}"
        )

    seconds = seconds_a_photo(folder, data / "bccd")
    for name, times in seconds.items():
        ratios = seconds["rcnn"] / times
        print(
            f"{name}: {1000 * np.median(times):,.0f} ms a photo, {np.median(ratios):.0f}× R-CNN's "
            f"speed ({ratios.min():.0f} to {ratios.max():.0f})"
        )


def latency_of_files(folder: Path, names: tuple[str, ...]) -> dict[str, float]:
    contents = [(folder / name / "model.tflite").read_bytes() for name in names]
    timed = latencies(contents, seconds=3)
    return {name: each.median_ms for name, each in zip(names, timed, strict=True)}


def seconds_a_photo(folder: Path, data: Path) -> dict[str, np.ndarray]:
    """From pixels to boxes, in each round. R-CNN searches afresh, as it must for a new photo."""
    environment.prepare(verbose=False)
    from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
    from trainers.inference.models import Models
    from trainers.tasks.detection.inference import open_detectors

    def timed(detector: Any, photos: list[np.ndarray]) -> float:
        start = time.perf_counter()
        list(detector.detect(photos))
        return (time.perf_counter() - start) / len(photos)

    photos = list(
        load_detection_dataset(str(data), None).validation.sample(PHOTOS_A_ROUND).photos()
    )
    files = {"rcnn": "rcnn/model.keras", "fast": "fast/model.keras", "int8": "fast/model.tflite"}
    detectors = {
        name: open_detectors(Models([folder / file]), cached=False) for name, file in files.items()
    }
    rounds = [
        [
            timed(each, photos[turn : turn + 1] if name == "rcnn" else photos)
            for name, each in detectors.items()
        ]
        for turn in range(ROUNDS + 1)
    ]
    # The first round traces the graphs.
    return dict(zip(detectors, np.transpose(rounds[1:]), strict=True))


if __name__ == "__main__":
    main()
