import json

import numpy as np
import pytest
from PIL import Image

from tests.nin_keras.data.layouts.boxes.patch import CAT, PATCH


@pytest.fixture(scope="session")
def write_voc():
    """Objects are (name, xmin, ymin, xmax, ymax), then any more XML."""

    def write(path, objects, size=(80, 60), filename=None):
        tags = ("xmin", "ymin", "xmax", "ymax")
        text = f"<annotation><filename>{filename or path.stem + '.png'}</filename>"
        if size:
            text += "<size><width>{}</width><height>{}</height></size>".format(*size)
        for name, *rest in objects:
            box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, rest, strict=False))
            text += f"<object><name>{name}</name>{''.join(rest[4:])}<bndbox>{box}</bndbox></object>"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "</annotation>", encoding="utf-8")

    return write


@pytest.fixture(scope="session")
def write_photo():
    """Dark noise, with a white patch at (left, top, right, bottom)."""
    random = np.random.default_rng(0)

    def write(path, patch=(0, 0, 0, 0), size=(80, 60), orientation=1):
        pixels = random.integers(0, 40, (size[1], size[0], 3), np.uint8)
        pixels[patch[1] : patch[3], patch[0] : patch[2]] = 255
        exif = Image.Exif()
        exif[0x0112] = orientation
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, exif=exif)

    return write


@pytest.fixture
def tree(tmp_path, write_photo):
    """Writes each text under its name. A name with None is a photo."""

    def write(files):
        for name, text in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                write_photo(path, PATCH)
            else:
                path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path

    return write


@pytest.fixture
def folder(tmp_path, write_photo, write_voc):
    """Eleven clean photos, so that one more may be faulty."""
    for index in range(11):
        write_photo(tmp_path / f"JPEGImages/{index}.png", PATCH)
        write_voc(tmp_path / f"Annotations/{index}.xml", [CAT])
    return tmp_path


@pytest.fixture
def coco(tmp_path, write_photo):
    def write(file="labels.json", photo="a.png", image=None, **changes):
        write_photo(tmp_path / photo, PATCH)
        document = {
            "images": [{"id": 0, "file_name": "a.png", "width": 80, "height": 60} | (image or {})],
            "annotations": [{"image_id": 0, "category_id": 7, "bbox": [10, 20, 30, 30]} | changes],
            "categories": [{"id": 0, "name": "unused"}, {"id": 7, "name": "cat"}],
        }
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(json.dumps(document))
        return tmp_path

    return write
