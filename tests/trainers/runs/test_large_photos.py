from collections import Counter

import numpy as np
import pytest
from PIL import Image

from trainers import api


@pytest.mark.slow
def test_a_run_and_its_commands_share_the_copies_that_its_size_needs(tmp_path, monkeypatch):
    monkeypatch.setenv("NIN_KERAS_CACHE", str(tmp_path / "cache"))
    photos, random = tmp_path / "photos", np.random.default_rng(0)
    for number in range(6):
        (folder := photos / ("val" if number < 2 else "train") / "ab"[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        coarse = Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8))
        coarse.resize((2000, 1500)).save(folder / f"{number}.jpg")

    def long_sides():
        return Counter(path.name.partition("-")[2] for path in tmp_path.glob("cache/*/*/??/*"))

    network = {"arch": "nin_small", "width": 0.25, "image_size": "1200x32", "min_area": 0.5625}
    brief = {"max_steps": 1, "batch_size": 2, "export": False, "precision": "float32"}
    run = api.train(photos, output_dir=tmp_path / "run", **network, **brief)
    assert long_sides() == {"": 6, "1600": 4, "1200": 2}
    sheet = (run.folder / "report.html").read_text("utf-8").split('id="sheet"')[1]
    assert sheet.count("<img") == 4

    for copy in tmp_path.glob("cache/*/*/??/*-*"):
        copy.unlink()
    scores = api.evaluate(photos, model=run.folder)
    assert scores["calibration_error"] == run.metrics["keras"]["calibration_error"]
    assert long_sides() == {"": 6, "1200": 2}
    api.export(tmp_path / "model.tflite", model=run.folder, data=photos, min_agreement=0)
    assert long_sides() == {"": 6, "1200": 6}
