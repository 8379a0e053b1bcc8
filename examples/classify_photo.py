"""Runs an exported classifier or detector on photos. It needs neither TensorFlow nor nin-keras.

pip install ai-edge-litert numpy pillow
python classify_photo.py model.tflite photo.jpg
"""

import argparse
import json
import os
import sys
import zipfile

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps

NEWEST_FORMAT = 4


class ExportedModel:
    details_file: str

    def __init__(self, path: str) -> None:
        # An exported model is also a zip archive, which holds its labels and other details.
        with zipfile.ZipFile(path) as archive:
            self.details = json.loads(archive.read(self.details_file))
        if self.details["format"] > NEWEST_FORMAT:
            raise ValueError("it needs a newer copy of this script")
        self.names = self.details["labels"]["names"]
        interpreter = Interpreter(model_path=path, num_threads=os.cpu_count())
        self.input = interpreter.get_input_details()[0]
        self.runner = interpreter.get_signature_runner()

    def run(self, resized: Image.Image) -> dict[str, np.ndarray]:
        outputs = self.runner(image=np.asarray(resized, self.input["dtype"])[None])
        for name, grid in self.details.get("integer_outputs", {}).items():  # of a full_integer file
            outputs[name] = (outputs[name].astype(np.float32) - grid["zero_point"]) * grid["scale"]
        return {name: batch[0] for name, batch in outputs.items()}


class PhotoClassifier(ExportedModel):
    details_file = "classifier.json"

    def classify(self, photo: Image.Image, count: int | None = None) -> list[tuple[str, float]]:
        """The three likeliest classes, or all that a multi-label model finds, best first."""
        photo, rule = upright_rgb(photo), self.details["resize"]
        if rule.get("stretch"):
            photo = stretch(photo, rule["height"], rule["width"])
        else:
            photo = cut_centre(photo, rule["height"], rule["width"], rule["crop_fraction"])
        probabilities = self.run(photo)["probabilities"]
        best = np.argsort(-probabilities, kind="stable")
        if self.details.get("multi_label"):
            best = best[probabilities[best] >= self.details["min_score"]]
        elif count is None:
            count = 3
        return [(self.names[index], float(probabilities[index])) for index in best[:count]]

    def describe(self, photo: Image.Image) -> list[str]:
        return [f"{name} {score:.1%}" for name, score in self.classify(photo)]


class PhotoDetector(ExportedModel):
    details_file = "detector.json"

    def detect(self, photo: Image.Image) -> list[tuple[str, float, list[float]]]:
        """Each object's class, score, and left, top, right and bottom in pixels, best first."""
        photo, (_, height, width, _) = upright_rgb(photo), self.input["shape"]
        outputs = self.run(photo.resize((width, height), Image.Resampling.BILINEAR))
        least = self.details.get("min_score", 0.5)
        if "anchors" in self.details:  # from export --raw_boxes
            boxes = decode(outputs["box_deltas"], self.details["anchors"])
            found = suppress(boxes, outputs["class_scores"], least)
        else:
            rows = zip(outputs["classes"], outputs["scores"], outputs["boxes"], strict=True)
            found = list(rows)[: int(outputs["count"])]
        return [
            (self.names[int(index)], float(score), (box[[1, 0, 3, 2]] * (photo.size * 2)).tolist())
            for index, score, box in found
            if score >= least
        ]

    def describe(self, photo: Image.Image) -> list[str]:
        found = self.detect(photo)
        return [f"{name} {score:.1%} {list(map(round, box))}" for name, score, box in found]


def decode(deltas: np.ndarray, grids: list[dict]) -> np.ndarray:
    """Moves and stretches each anchor. Gives top, left, bottom and right, as fractions."""
    centres, sizes = [], []
    for grid in grids:
        shape = grid["rows"], grid["columns"]
        centres.append((np.indices(shape).reshape(2, -1).T + 0.5) / shape)
        sizes.append(np.full_like(centres[-1], (grid["height"], grid["width"])))
    middles = np.vstack(centres) + np.vstack(sizes) * deltas[:, :2]
    halves = np.vstack(sizes) * np.exp(np.minimum(deltas[:, 2:], 4)) / 2
    return np.hstack([middles - halves, middles + halves]).clip(0, 1)


def suppress(boxes: np.ndarray, scores: np.ndarray, least: float) -> list[tuple]:
    """Keeps up to 100 boxes that no better one of their class overlaps at an IoU above 0.5."""
    cells, classes = np.nonzero(scores >= least)
    boxes, scores = boxes[cells], scores[cells, classes]
    kept: list[tuple] = []
    areas, left = (boxes[:, 2:] - boxes[:, :2]).prod(1), np.argsort(-scores, kind="stable")
    while len(left) and len(kept) < 100:
        best, left = left[0], left[1:]
        kept.append((classes[best], scores[best], boxes[best]))
        ends = np.minimum(boxes[left, 2:], boxes[best, 2:])
        shared = (ends - np.maximum(boxes[left, :2], boxes[best, :2])).clip(0).prod(1)
        overlaps = shared > 0.5 * (areas[left] + areas[best] - shared)
        left = left[~overlaps | (classes[left] != classes[best])]
    return kept


def upright_rgb(photo: Image.Image) -> Image.Image:
    photo = ImageOps.exif_transpose(photo)
    if photo.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        photo = Image.fromarray(np.rint(np.asarray(photo) / 257).astype(np.uint8))
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def stretch(photo: Image.Image, height: int, width: int) -> Image.Image:
    """Resizes the whole photo as MediaPipe does: from its corner, and with no antialiasing."""
    across, down = photo.width / width, photo.height / height
    warp = (across, 0, (1 - across) / 2, 0, down, (1 - down) / 2)
    return photo.transform((width, height), Image.Transform.AFFINE, warp, Image.Resampling.BILINEAR)


def cut_centre(photo: Image.Image, height: int, width: int, crop_fraction: float) -> Image.Image:
    """Scales the photo and cuts out its centre, as was done when the model was verified."""
    scale = max(height / photo.height, width / photo.width) / crop_fraction
    columns, rows = round(photo.width * scale), round(photo.height * scale)
    corner = np.array([(columns - width) // 2, (rows - height) // 2] * 2)
    box = (corner + np.array([0, 0, width, height])) * (photo.size * 2) / ((columns, rows) * 2)
    return photo.resize((width, height), Image.Resampling.BILINEAR, tuple(box))


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs an exported model on photos.")
    parser.add_argument("model", help="a .tflite file from trainers.train or trainers.export")
    parser.add_argument("photos", nargs="+")
    arguments = parser.parse_args()
    try:
        with zipfile.ZipFile(arguments.model) as archive:
            is_detector = PhotoDetector.details_file in archive.namelist()
        model = PhotoDetector(arguments.model) if is_detector else PhotoClassifier(arguments.model)
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        parser.error(f"{arguments.model} is not a model that nin-keras exported: {error}")
    status = 0
    for path in arguments.photos:
        try:
            with Image.open(path) as photo:
                print(f"{path}: {', '.join(model.describe(photo)) or 'nothing'}")
        except (OSError, Image.DecompressionBombError) as error:
            print(f"error: cannot read {path}: {error}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
