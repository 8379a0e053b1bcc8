import json

import numpy as np
import pytest
from PIL import Image

COLOURS = {"red": (220, 30, 30), "<b>blue</b>": (30, 30, 220)}


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """In COCO's layout: a red or blue rectangle in each half of a photo, and one empty photo."""
    root, random = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    categories = [{"id": 3 + 4 * n, "name": name} for n, name in enumerate(COLOURS)]
    (root / "annotations").mkdir()
    for split, count in (("train", 40), ("val", 8)):
        (root / split).mkdir()
        images, annotations = [], []
        for index in range(count):
            pixels = random.integers(110, 140, (60, 96, 3), np.uint8)
            for half in range(2 if index else 0):
                width, height, left, top = random.integers(
                    [22, 18, 0, 0], [34, 34, 14, 26]
                ).tolist()
                left, category = left + 48 * half, categories[random.integers(2)]
                pixels[top : top + height, left : left + width] = COLOURS[category["name"]]
                annotations.append(
                    {"id": len(annotations) + 1, "image_id": index + 1, "iscrowd": 0}
                    | {"category_id": category["id"], "bbox": [left, top, width, height]}
                    | {"area": width * height}
                )
            Image.fromarray(pixels).save(root / split / f"{index}.png")
            images.append({"id": index + 1, "file_name": f"{index}.png", "width": 96, "height": 60})
        document = {"images": images, "annotations": annotations, "categories": categories}
        (root / f"annotations/instances_{split}.json").write_text(json.dumps(document))
    return root
