"""The default model for photos, scored through real MediaPipe under each camera condition.

NIN_KERAS_DATA=FOLDER python -m benchmarks.camera [NAME ...]

Each name is a data set in that folder. NIN_KERAS_MEDIAPIPE_PYTHON names a Python with MediaPipe.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.commands import reference_data, run
from nin_keras.data import load_dataset
from nin_keras.evaluation.conditions import CONDITIONS
from tflite.runtime import TFLitePredictor

CLIENT = Path(__file__).parents[1] / "tests/mediapipe_client.py"


def mediapipe_answers(model: Path, photos: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the name of the best class for each photo."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(model, f"{folder}/0.tflite")
        np.savez(f"{folder}/0.npz", *photos)
        line = [os.environ["NIN_KERAS_MEDIAPIPE_PYTHON"], str(CLIENT), folder, "1"]
        [result] = json.loads(subprocess.check_output(line, stderr=subprocess.DEVNULL))
    return np.array([classes[0][0] for classes in result["answers"]])


def measure(data: Path, folder: Path, seed: int) -> None:
    metrics = run("train", f"--data={data}", f"--output_dir={folder}", f"--seed={seed}")
    print(
        f"{data.name}: Keras {metrics['keras']['top1']:.1%}, {metrics['tflite']['quantization']} "
        f"{metrics['tflite']['top1']:.1%}, warnings: {metrics['warnings'] or 'none'}. In MediaPipe:"
    )
    dataset, model = load_dataset(data), folder / "model.tflite"
    split, rule = dataset.validation, TFLitePredictor(model).resize_rule
    photos = [split.image(index) for index in range(len(split))]
    truth = np.array(dataset.labels.names)[split.targets]
    for name, condition in CONDITIONS.items():
        # An unchanged photo goes in whole, for MediaPipe to resize.
        frames = photos if name == "unchanged" else [condition.apply(x, rule) for x in photos]
        print(f"  {np.mean(mediapipe_answers(model, frames) == truth):6.1%}  {name}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=["flowers", "cartons"])
    parser.add_argument("--output_dir", type=Path, default=Path("runs/camera"))
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    for name in flags.names:
        measure(reference_data() / name, flags.output_dir / f"{name}-{flags.seed}", flags.seed)


if __name__ == "__main__":
    main()
