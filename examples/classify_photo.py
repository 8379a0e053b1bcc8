"""Labels photos with an exported model. It needs neither TensorFlow nor nin-keras.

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


class PhotoClassifier:
    def __init__(self, path: str) -> None:
        # An exported model is also a zip archive, which holds its labels and resize rule.
        with zipfile.ZipFile(path) as archive:
            details = json.loads(archive.read("classifier.json"))
        self.names, self.rule = details["labels"]["names"], details["resize"]
        interpreter = Interpreter(model_path=path, num_threads=os.cpu_count())
        self.input_type = interpreter.get_input_details()[0]["dtype"]
        self.run = interpreter.get_signature_runner()

    def classify(self, photo: Image.Image, count: int = 3) -> list[tuple[str, float]]:
        """The likeliest classes and their probabilities, best first."""
        photo, rule = upright_rgb(photo), self.rule
        if rule.get("stretch"):
            photo = stretch(photo, rule["height"], rule["width"])
        else:
            photo = cut_centre(photo, rule["height"], rule["width"], rule["crop_fraction"])
        pixels = np.asarray(photo, self.input_type)
        probabilities = self.run(image=pixels[None])["probabilities"][0]
        best = np.argsort(-probabilities, kind="stable")[:count]
        return [(self.names[index], float(probabilities[index])) for index in best]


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
    parser = argparse.ArgumentParser(description="Labels photos with an exported model.")
    parser.add_argument("model", help="a .tflite file from trainers.train or trainers.export")
    parser.add_argument("photos", nargs="+")
    arguments = parser.parse_args()
    try:
        classifier = PhotoClassifier(arguments.model)
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        parser.error(f"{arguments.model} is not a model that nin-keras exported: {error}")
    status = 0
    for path in arguments.photos:
        try:
            with Image.open(path) as photo:
                answers = classifier.classify(photo)
            print(f"{path}: " + ", ".join(f"{name} {score:.1%}" for name, score in answers))
        except (OSError, Image.DecompressionBombError) as error:
            print(f"error: cannot read {path}: {error}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    sys.exit(main())
