"""Trains Ultralytics' YOLOv8n from scratch for a given time on one thread, and prints its mAP."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

BATCH_SIZE = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a data.yaml")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--image_size", type=int, required=True, help="the long side")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        # Otherwise it sends usage statistics, and fetches a font for plots that we do not draw.
        os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": folder}
        import torch
        from ultralytics import YOLO
        from ultralytics.utils import USER_CONFIG_DIR

        Path(USER_CONFIG_DIR, "Arial.ttf").touch()
        # It writes its caches beside the labels.
        copy = shutil.copytree(given.data.parent, Path(folder, "data"))
        model = YOLO("yolov8n.yaml")
        model.add_callback("on_train_start", lambda _: torch.set_num_threads(1))
        scores = model.train(
            data=str(copy / given.data.name),
            time=given.minutes / 60,
            imgsz=given.image_size,
            # By default it would add up 64 images for each update, and make very few updates.
            batch=BATCH_SIZE,
            nbs=BATCH_SIZE,
            device="cpu",
            pretrained=False,
            val=False,
            plots=False,
            project=folder,
        ).box
    spent = {"epochs": model.trainer.epoch + 1, "cpu_minutes": time.process_time() / 60}
    print(json.dumps({"map50": scores.map50, "map": scores.map} | spent))


if __name__ == "__main__":
    main()
