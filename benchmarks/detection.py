"""The default detector on two data sets, beside a YOLO nano, a longer run and the paper's R-CNN.

NIN_KERAS_DATA=FOLDER python -m benchmarks.detection

A run that is already in --output_dir is replaced, since the whole command is timed.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.commands import cpu_minutes, reference_data, run
from nin_keras.resizing import height_and_width

ROWS = ("bccd", "aquarium", "yolo", "longer", "rcnn")
TIMES_LONGER = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/detection"))
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    given, data = parser.parse_args(), reference_data()
    rows, folder = set(given.only), given.output_dir
    if "bccd" in rows:
        train(folder / "bccd", data / "bccd")
    if rows & {"aquarium", "yolo", "longer"}:
        metrics, minutes = train(folder / "aquarium", data / "aquarium")
        settings = metrics["settings"]
        if "yolo" in rows:
            train_yolo(data / "aquarium", minutes, max(height_and_width(settings["image_size"])))
        if "longer" in rows:
            epochs = f"--epochs={TIMES_LONGER * settings['epochs']}"
            train(folder / "longer", data / "aquarium", epochs)
    if "rcnn" in rows:
        weights = f"--weights={data / 'bvlc_googlenet.caffemodel'}"
        train(folder / "rcnn", data / "bccd", "--recipe=rcnn", weights)


def train(folder: Path, data: Path, *flags: str) -> tuple[Any, float]:
    """Prints a run's figures, and returns its metrics and the CPU minutes of its command."""
    before = cpu_minutes()
    metrics = run(
        "detector", "train", f"--data={data}", f"--output_dir={folder}", "--overwrite", *flags
    )
    minutes, scores = cpu_minutes() - before, metrics["keras"]
    print(
        f"{folder.name}: map50 {scores['map50']:.3f}, map {scores['map']:.3f}, after "
        f"{metrics['steps']:,} steps and {minutes:.1f} CPU minutes"
    )
    if file := metrics["tflite"]:
        print(
            f"  {file['quantization']}: map50 {file['map50']:.3f}, map {file['map']:.3f}, "
            f"{file['size_bytes'] / 1e6:.1f} MB; in FP16, map50 {file['fp16_map50']:.3f}"
        )
    return metrics, minutes


def train_yolo(data: Path, minutes: float, size: int) -> None:
    flags = [f"--data={data / 'data.yaml'}", f"--minutes={minutes}", f"--image_size={size}"]
    line = [sys.executable, "-m", "benchmarks.peers.yolo", *flags]
    peer = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    print(
        f"YOLOv8n from scratch: map50 {peer['map50']:.3f}, map {peer['map']:.3f}, after "
        f"{peer['epochs']} epochs and {peer['cpu_minutes']:.1f} CPU minutes"
    )


if __name__ == "__main__":
    main()
