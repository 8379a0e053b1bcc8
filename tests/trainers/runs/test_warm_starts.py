"""A run that starts from another's model is scored only on photos that neither trained on."""

import json
import shutil
from pathlib import Path

import pytest

from nin_keras.data import load_dataset
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from trainers import api
from trainers.engine.loop import Loop
from trainers.runs.leakage import split_as_trained, warn_of_leakage
from trainers.runs.split_record import SplitRecord, resplit

NETWORK = {"arch": "nin_small", "width": 0.1, "batch_norm": False}
SHAPES = Path(__file__).parents[2] / "contract/stored/shapes"


def names(split):
    return {"/".join(Path(split.name(index)).parts[-2:]) for index in range(len(split))}


@pytest.fixture
def splits(monkeypatch):
    """The names of the training and validation photos that each phase's task was given."""
    seen, start = [], Loop.__init__

    def spy(self, task, *arguments, **keywords):
        seen.append((names(task.dataset.train), names(task.dataset.validation)))
        start(self, task, *arguments, **keywords)

    monkeypatch.setattr(Loop, "__init__", spy)
    return seen


@pytest.fixture(scope="module")
def parent(paint, train, tmp_path_factory):
    root = tmp_path_factory.mktemp("parent")
    for name in ("cat", "dog"):
        paint(root / "photos" / name)
    train(root / "photos", root / "run", **NETWORK)
    return root


@pytest.fixture
def first(parent, photos, tmp_path):
    """A copy of that run, as if it had been trained on `photos`."""
    folder = shutil.copytree(parent / "run", tmp_path / "first")
    metrics = json.loads((folder / "metrics.json").read_text())
    metrics["data"]["source"] = str(photos)
    (folder / "metrics.json").write_text(json.dumps(metrics))
    return folder


def leaks(result):
    return [text for text in result.metrics["warnings"] if "Leak" in text or "too high" in text]


def test_an_added_class_leaks_nothing(train, paint, photos, first, splits, tmp_path):
    before = load_dataset(photos)
    paint(photos / "bird")
    assert names(load_dataset(photos).validation) & names(before.train), "the usual split would"
    second = train(photos, tmp_path / "second", weights=str(first / "model.keras"))
    [(trained, scored)] = splits
    assert scored > names(before.validation)
    assert scored.isdisjoint(trained | names(before.train))
    assert (len(scored), second.metrics["keras"]["images"], leaks(second)) == (6, 6, [])

    # The usual flags give `evaluate` and `export` the same photos, and the run needs no parent.
    assert names(split_as_trained([second.model], load_dataset(photos)).validation) == scored
    moved = shutil.move(first / "model.keras", tmp_path / "moved.keras")
    assert train(photos, second.folder, weights=str(moved)).metrics == second.metrics


@pytest.mark.slow
def test_photos_that_only_a_grandparent_saw_stay_out_of_validation(
    train, photos, first, splits, tmp_path
):
    before, cats = load_dataset(photos), tmp_path / "fewer"
    shutil.copytree(photos, cats, ignore=shutil.ignore_patterns("[0-5].png"))
    second = train(cats, tmp_path / "second", model=first / "model.keras", batch_size=4)
    third = train(photos, tmp_path / "third", model=second.model, seed=5)
    assert splits[1][1].isdisjoint(names(before.train) | splits[0][0])
    assert leaks(third) == []


@pytest.mark.slow
def test_a_leak_in_the_users_own_splits_is_reported(train, photos, first, paint, tmp_path):
    shutil.copytree(photos, tmp_path / "own/val")
    for name in ("cat", "dog"):
        paint(tmp_path / "own/train" / name, start=10)
    second = train(tmp_path / "own", tmp_path / "second", model=first / "model.keras")
    [warning] = leaks(second)
    assert "16 of the 20" in warning
    assert "16 of the 20" in (second.folder / "report.html").read_text()


def test_scoring_a_training_photo_is_a_warning(first, photos, tmp_path):
    model, dataset = [first / "model.keras"], load_dataset(photos)
    assert warn_of_leakage(model, dataset) == []
    (tmp_path / "test/other").mkdir(parents=True)
    for name, split in (("seen", dataset.train), ("unseen", dataset.validation)):
        shutil.copy(split.name(0), tmp_path / f"test/other/{name}.png")
    test = load_dataset(tmp_path / "test", validation_fraction=None)
    [warning] = warn_of_leakage(model, test)
    assert "1 of the 2" in warning
    assert warning.endswith("other/seen.png")


def test_a_run_with_no_record_is_checked_only_on_its_own_split(first, photos):
    (first / "split.npz").unlink()
    model, whole = [first / "model.keras"], load_dataset(photos, validation_fraction=None)
    assert warn_of_leakage(model, load_dataset(photos)) == []
    assert split_as_trained(model, whole) is whole
    assert "Leakage cannot be checked" in warn_of_leakage(model, whole)[0]


@pytest.mark.slow
def test_doubt_about_an_older_run_is_inherited(train, paint, first, photos, tmp_path):
    (first / "split.npz").unlink()
    paint(photos / "cat", start=10)
    second = train(photos, tmp_path / "second", model=first / "model.keras")
    assert "Leakage cannot be checked" in leaks(second)[0]
    assert warn_of_leakage([second.model], load_dataset(photos))


@pytest.mark.slow
def test_an_older_warm_start_resumes_with_its_own_split(train, photos, first, splits, tmp_path):
    """Earlier releases divided the data without looking at the parent, as if it were no run's."""
    lone = Path(shutil.copy(first / "model.keras", tmp_path))
    older = train(photos, tmp_path / "older", model=lone, seed=1)
    (older.folder / "split.npz").unlink()
    resumed = train(photos, older.folder, model=first / "model.keras", seed=1, epochs=2)
    assert splits[0] == splits[1]
    assert "Training images are among those scored" in leaks(resumed)[0]


@pytest.mark.slow
def test_compression_keeps_the_split(photos, first, splits, tmp_path):
    pytest.importorskip("tf_keras")
    options = {"stages": "prune", "max_steps": 1, "batch_size": 4, "seed": 1}
    result = api.compress(str(photos), model=first, output_dir=tmp_path / "small", **options)
    before = load_dataset(photos)
    assert splits == [(names(before.train), names(before.validation))]
    assert leaks(result) == []


def test_a_detectors_photos_keep_their_split_and_their_boxes(tmp_path):
    shutil.copytree(SHAPES / "train", tmp_path / "train")
    shutil.copy(SHAPES / "train.json", tmp_path)
    usual, reseeded = (load_detection_dataset(str(tmp_path), 0.2, seed) for seed in (0, 1))
    kept = resplit(reseeded, SplitRecord.of(usual).held_out(reseeded, splits_new_photos=True))
    assert names(kept.validation) == names(usual.validation) != names(reseeded.validation)
    assert [each.boxes.tolist() for each in kept.train.targets] == [
        each.boxes.tolist() for each in usual.train.targets
    ]


def test_a_runs_model_that_is_given_as_weights_is_checked_too(first, photos):
    model = {"arch": "nin_small", "weights": str(first / "model.keras")}
    scores = api.evaluate(str(photos), validation_fraction=1, **model)
    assert "16 of the 20" in scores["warnings"][0]


@pytest.mark.slow
def test_a_warm_start_that_lost_its_record_resumes(train, photos, first, splits, tmp_path):
    options = {"model": first / "model.keras", "seed": 1}
    second = train(photos, tmp_path / "second", **options)
    (second.folder / "split.npz").unlink()
    resumed = train(photos, second.folder, **options, epochs=2)
    assert (splits[0], resumed.metrics["warnings"]) == (splits[1], [])
