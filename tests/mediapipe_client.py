"""Runs in MediaPipe's own environment. For each N, gives FOLDER/N.npz to FOLDER/N.tflite.

FOLDER/N.json holds a detector's options.
"""

import json
import sys
from importlib import metadata
from pathlib import Path

import numpy as np

if metadata.version("mediapipe") != "0.10.21":
    sys.exit("Install mediapipe==0.10.21: later versions send telemetry.")

import mediapipe as mp
from mediapipe.tasks.python.metadata.metadata import MetadataDisplayer


def classify(path, photos):
    with mp.tasks.vision.ImageClassifier.create_from_model_path(path) as classifier:
        answers = [classifier.classify(photo).classifications[0].categories for photo in photos]
    return [[(c.category_name, c.score) for c in best] for best in answers]


def detect(path, photos, **settings):
    options = mp.tasks.vision.ObjectDetectorOptions(mp.tasks.BaseOptions(path), **settings)
    with mp.tasks.vision.ObjectDetector.create_from_options(options) as detector:
        answers = [detector.detect(photo).detections for photo in photos]
    return [
        [
            (d.categories[0].category_name, d.categories[0].score, vars(d.bounding_box))
            for d in found
        ]
        for found in answers
    ]


def ask(stem):
    described = json.loads(MetadataDisplayer.with_model_file(f"{stem}.tflite").get_metadata_json())
    photos = [mp.Image(mp.ImageFormat.SRGB, photo) for photo in np.load(f"{stem}.npz").values()]
    task = detect if described["name"] == "Object detector" else classify
    settings = json.loads(Path(f"{stem}.json").read_text())
    return {"metadata": described, "answers": task(f"{stem}.tflite", photos, **settings)}


print(json.dumps([ask(f"{sys.argv[1]}/{index}") for index in range(int(sys.argv[2]))]))
