"""Both forms of a detector's file in real MediaPipe, and its speed beside GoogLeNet's classifier.

NIN_KERAS_MEDIAPIPE_PYTHON=PYTHON python -m benchmarks.detector_forms --run=FOLDER --data=DATA

PYTHON is one with mediapipe 0.10.21.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from trainers import api  # isort: skip (it sets TensorFlow up)

import nin_keras
from nin_keras.data import Dataset
from nin_keras.detection.boxes import Detections
from nin_keras.detection.scoring import DetectionScores, evaluate
from nin_keras.detection.suppression import LOWEST_SCORE, MOST_DETECTIONS
from tflite.benchmark.latency import cpu_name, latencies
from tflite.converter import convert
from tflite.detection.runtime import TFLiteDetector
from trainers.runs.leakage import split_as_trained
from trainers.tasks.detection.inference import open_dataset

CLIENT = Path(__file__).parents[1] / "tests/mediapipe_client.py"
PHOTOS_AT_ONCE = 200
SECONDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, required=True, help="a detector's run")
    parser.add_argument("--data", required=True, help="what it was trained on")
    given = parser.parse_args()
    if not (python := os.environ.get("NIN_KERAS_MEDIAPIPE_PYTHON")):
        parser.error("NIN_KERAS_MEDIAPIPE_PYTHON does not name a Python with mediapipe 0.10.21")
    model = given.run / "model.keras"
    dataset = split_as_trained([model], open_dataset(given.data, 0.2, 0), given.data)

    for name, raw_boxes in (("Four outputs", False), ("Raw boxes", True)):
        with tempfile.TemporaryDirectory() as folder:
            # The run's own file hides low scores from MediaPipe, and mAP needs them.
            path = Path(folder, "0.tflite")
            options = {"data": given.data, "raw_boxes": raw_boxes, "min_score": LOWEST_SCORE}
            file = api.export(path, model=model, **options).to_json()
            scores = in_mediapipe(python, path, dataset)
        print(
            f"{name}, {file['quantization']}, {file['size_bytes'] / 1e6:.2f} MB, "
            f"{file['latency_ms']:.1f} ms. mAP at 0.5 and at 0.5–0.95 on {file['images']} photos:\n"
            f"  Keras      {file['keras_map50']:.3f}  {file['keras_map']:.3f}\n"
            f"  LiteRT     {file['map50']:.3f}  {file['map']:.3f}\n"
            f"  MediaPipe  {scores.map50:.3f}  {scores.map:.3f}"
        )

    # The weights' values do not change the time.
    googlenet = convert(nin_keras.GoogLeNet(), "int8", [dataset.validation.image(0)])
    files = [(given.run / "model.tflite").read_bytes(), googlenet]
    ours, theirs = (each.median_ms for each in latencies(files, seconds=SECONDS))
    print(
        f"The run's file takes {ours / theirs:.2f} times as long as GoogLeNet's int8 classifier: "
        f"{ours:.1f} against {theirs:.1f} ms, on one thread of {cpu_name()}."
    )


def in_mediapipe(python: str, path: Path, dataset: Dataset) -> DetectionScores:
    """Scores the boxes that MediaPipe gives, after its own resize and in whole pixels."""
    file, found = TFLiteDetector(path), []
    split, labels = dataset.validation.with_detail(file.resize_rule), file.labels
    options = {"score_threshold": LOWEST_SCORE, "max_results": MOST_DETECTIONS}
    path.with_suffix(".json").write_text(json.dumps(options))
    for start in range(0, len(split), PHOTOS_AT_ONCE):
        photos = list(map(split.image, range(len(split))[start : start + PHOTOS_AT_ONCE]))
        np.savez(path.with_suffix(".npz"), *photos)
        line = [python, str(CLIENT), str(path.parent), "1"]
        [seen] = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
        for photo, rows in zip(photos, seen["answers"], strict=True):
            found.append(_detections(rows, labels.names, photo.shape))
    answered = SimpleNamespace(
        labels=labels, resize_rule=file.resize_rule, detect=lambda _photos: found
    )
    return evaluate(answered, split, dataset.labels)


def _detections(rows: list[Any], names: tuple[str, ...], shape: tuple[int, ...]) -> Detections:
    keys = "origin_x", "origin_y", "width", "height"
    boxes = np.reshape([[box[key] for key in keys] for *_, box in rows], (-1, 2, 2))
    corners = (boxes.cumsum(1) / shape[1::-1]).reshape(-1, 4).clip(0, 1)
    classes = np.array([names.index(name) for name, *_ in rows], int)
    return Detections(corners, classes, np.array([score for _, score, _ in rows]))


if __name__ == "__main__":
    main()
