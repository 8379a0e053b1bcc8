"""Nothing that the product writes inside the data becomes data."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from nin_keras.data import load_dataset
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.own_files import write_picture, write_table
from trainers import api

STORED = Path(__file__).parents[2] / "contract/stored"


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    root = tmp_path_factory.mktemp("outputs")
    run = shutil.copytree(STORED / "v1", root / "runs/first")
    api.web(run)
    shutil.copytree(run / "site", root / "published")
    api.predict(STORED / "shapes/val", model=run, top=1, maps=root / "a", output=root / "b/c.csv")
    return root


def test_a_second_run_in_the_data_resumes(train, paint, photos, outputs, monkeypatch, caplog):
    paint(photos / "runs")  # a real class
    monkeypatch.chdir(photos)
    first = train(".", None)
    shutil.copytree(outputs, photos, dirs_exist_ok=True)
    second = train(".", None, epochs=2)
    assert second.model.labels.names == ("cat", "dog", "runs")
    assert second.metrics["history"][:1] == first.metrics["history"]
    assert second.metrics["warnings"] == first.metrics["warnings"]


@pytest.mark.parametrize("layout", ["classes", "splits", "table", "boxes"])
def test_each_layout_reads_the_same_beside_outputs(paint, outputs, tmp_path, caplog, layout):
    if layout == "boxes":
        shutil.copytree(STORED / "shapes", tmp_path, dirs_exist_ok=True)
    else:
        folders = {"splits": ["train/a", "train/b", "val/a", "val/b"], "classes": ["cat", "dog"]}
        for index, folder in enumerate(folders.get(layout, ["images"])):
            paint(tmp_path / folder, start=10 * index)
    if layout == "table":
        rows = "".join(f"images/{n}.png,{'ab'[n % 2]}\n" for n in range(10))
        (tmp_path / "labels.csv").write_text(f"path,label\n{rows}")
    load = load_detection_dataset if layout == "boxes" else load_dataset
    before = load(str(tmp_path), validation_fraction=0.2)

    shutil.copytree(outputs, tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED / "v1-detector", tmp_path, dirs_exist_ok=True)  # --output_dir=.
    write_picture(tmp_path / "detections/0-boxes.jpg", Image.new("RGB", (9, 9)))
    write_table(tmp_path / "detections/detections.json", b"{}")
    (tmp_path / "audit.html").write_text('<meta name="nin-keras-audit" content="0">')
    (tmp_path / "audit.csv").write_text("path,label\nimages/0.png,b\n")
    caplog.clear()
    after = load(str(tmp_path), validation_fraction=0.2)

    assert (after.fingerprint, after.left_out) == (before.fingerprint, ())
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


def test_files_that_are_only_named_like_outputs_are_data(photos):
    (photos / "cat/0.png").rename(photos / "cat/0-1-cat.png")
    for name in ("run.json", "known-answers.json", "audit.html"):
        (photos / "dog" / name).write_text('{"format": 1}')
    assert len(load_dataset(photos, validation_fraction=None).validation) == 20
