import json

import pytest

from tests.nin_keras.detection.reading.patch import CAT, PATCH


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
