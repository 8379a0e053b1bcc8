"""`overwrite` removes a run's own files, all or none, wherever its links lead."""

import json
import shutil
from pathlib import Path

import pytest

from nin_keras import InputError
from trainers.options.run import RunOptions
from trainers.runs.folder import RunFolder

STORED = Path(__file__).parents[2] / "contract/stored/v1"
EVENTS = "events.out.tfevents.1.host"


@pytest.fixture
def run(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    (folder / "logs").mkdir()
    (folder / "logs" / EVENTS).touch()
    return folder


def link(path, target):
    shutil.move(path, target)
    path.symlink_to(target)
    return target


def tree(root):
    return {str(path.relative_to(root)) for path in root.rglob("*")}


def test_links_stay_and_only_checkpoints_go_from_their_targets(run, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    for name in ("checkpoints", "logs", "model.keras"):
        link(run / name, disk / name)
    (run / "labels.txt").unlink()
    (run / "labels.txt").symlink_to(disk / "missing")
    for name in ("notes.txt", "best.npz", "other/step-000000001.npz"):
        (disk / "checkpoints" / name).parent.mkdir(exist_ok=True)
        (disk / "checkpoints" / name).touch()
    kept = tree(disk) - {"checkpoints/step-000000158.npz"}

    RunFolder(run).begin(afresh=True)

    assert tree(disk) == kept
    names = {path.name for path in run.iterdir()}
    assert names == {"checkpoints", "logs", "run.json", "model.weights.h5"}
    assert RunFolder(run).earlier_run() is None


@pytest.mark.parametrize("is_linked", [False, True])
def test_compression_removes_only_its_checkpoints(run, tmp_path, is_linked):
    folder = link(run / "checkpoints", tmp_path / "disk") if is_linked else run / "checkpoints"
    shutil.copy(STORED.with_name("v1-compressed") / "run.json", run)
    (folder / "prune").mkdir()
    (folder / "prune/step-000000001.npz").touch()
    (folder / "notes.txt").touch()
    RunFolder(run).remove_checkpoints()
    assert tree(run / "checkpoints") == {"notes.txt"}


def test_only_the_phases_of_the_earlier_run_and_of_the_new_one_are_cleared(run):
    record = json.loads((run / "run.json").read_text())
    record["settings"]["stages"] = ["earlier", "../mine"]
    (run / "run.json").write_text(json.dumps(record))
    for name in ("earlier", "new", "best", "../mine"):
        (run / "checkpoints" / name).mkdir()
        (run / "checkpoints" / name / "step-000000001.npz").touch()
    RunFolder(run).begin(afresh=True, phases=["new"])
    assert {path.parent.name for path in run.rglob("step-*")} == {"best", "mine"}


@pytest.mark.parametrize("fault", ["checkpoints", "logs", "another run's", "folder", "rename"])
def test_a_clearing_that_cannot_finish_loses_nothing(run, tmp_path, monkeypatch, fault):
    rename = Path.rename

    def refuse_the_last(path, target):
        if path.name == EVENTS:
            raise PermissionError(path)
        return rename(path, target)

    if fault == "rename":
        monkeypatch.setattr(Path, "rename", refuse_the_last)
    elif fault == "folder":
        (run / "report.html").mkdir()
    elif fault == "another run's":
        shutil.copytree(STORED, tmp_path / "other", ignore=shutil.ignore_patterns("checkpoints"))
        link(run / "checkpoints", tmp_path / "other/checkpoints")
    else:
        link(run / fault, tmp_path / "disk").rename(tmp_path / "unmounted")
    before = tree(tmp_path)
    with pytest.raises(PermissionError if fault == "rename" else InputError):
        RunFolder(run).begin(afresh=True)
    assert tree(tmp_path) == before


def test_a_linked_model_of_the_run_is_not_its_own_start(run, tmp_path):
    link(run / "model.keras", tmp_path / "model.keras")
    with pytest.raises(InputError, match="among the files that a run"):
        RunFolder(run).require_outside(RunOptions(model=run / "model.keras"))


def test_the_new_run_writes_to_the_linked_disk(train, photos, tmp_path):
    run = train(photos, tmp_path / "run").folder
    disk = link(run / "checkpoints", tmp_path / "disk")
    train(photos, run, overwrite=True, max_steps=1)
    assert (tree(disk), (run / "model.keras").is_file()) == ({"step-000000001.npz"}, True)
