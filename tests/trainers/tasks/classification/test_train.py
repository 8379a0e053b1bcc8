import json
import shutil
from dataclasses import replace

import filelock
import keras
import numpy as np
import pytest

from trainers.tasks.classification import defaults

FILES = ["model.keras", "model.tflite", "labels.txt", "metrics.json", "report.html"]
FLAGS = ["--epochs=5", "--learning_rate=0.2"]


@pytest.fixture(scope="module")
def finished(process, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "first"
    return folder, process("train", *tiny, *FLAGS, f"--output_dir={folder}", "--json")


@pytest.fixture
def again(finished, command, tiny, tmp_path):
    """Runs the command again, with more flags, on a copy of the finished run in `tmp_path`."""
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    return lambda *flags: command("train", *tiny, *FLAGS, f"--output_dir={tmp_path}", *flags)


def contents(folder):
    return [(folder / name).read_bytes() for name in FILES]


def test_a_run_learns_and_fills_its_folder(finished):
    folder, outcome = finished
    assert outcome.json == json.loads((folder / "metrics.json").read_text())
    assert outcome.json["keras"]["top1"] == outcome.json["tflite"]["top1"] == 1
    assert outcome.json["keras"]["images"] == outcome.json["tflite"]["images"] == 21
    assert (folder / "labels.txt").read_text() == "blue\ngreen\nred\n"
    assert all(contents(folder))
    assert list(folder.glob("logs/events.*"))
    assert "Epoch 5/5" in outcome.stderr
    assert "tensorflow" not in outcome.stderr.lower()


@pytest.mark.parametrize("name", ["model.keras", "model.tflite"])
def test_both_models_evaluate_and_predict(finished, command, colours, name):
    model = f"--model={finished[0] / name}"
    assert command("evaluate", model, f"--data={colours}", "--json").json["top1"] == 1
    [photo] = command("predict", model, colours / "val/red/0.png", "--json").json
    assert photo["predictions"][0]["label"] == "red"


def test_a_finished_run_is_reported_and_left_alone(finished, again, tmp_path):
    outcome = again()
    assert outcome.status == 0
    assert str(tmp_path / "model.tflite") in outcome.stdout
    assert contents(tmp_path) == contents(finished[0])


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--seed=1", "seed: 0 → 1"),
        ("--epochs=2", "epochs: 5 → 2"),
        ("--mirror=false", "mirror: true → false"),
    ],
)
def test_changed_settings_are_refused(finished, again, tmp_path, flag, message):
    outcome = again(flag)
    assert outcome.status == 2
    assert message in outcome.stderr
    assert contents(tmp_path) == contents(finished[0])


def test_changed_images_are_refused(again, colours, tmp_path_factory):
    changed = shutil.copytree(colours, tmp_path_factory.mktemp("changed") / "data")
    assert again(f"--data={changed}").status == 0, "the same images may move"
    shutil.copy(changed / "train/red/1.png", changed / "train/red/0.png")
    assert "fingerprint" in again(f"--data={changed}").stderr


def test_more_epochs_extend_the_run(finished, again):
    history = again("--epochs=6", "--accumulate=2", "--json").json["history"]
    assert history[:5] == finished[1].json["history"]
    assert len(history) == 6


def test_a_run_keeps_its_recipe_when_the_defaults_change(finished, again, monkeypatch):
    later = replace(defaults.small_images(100, None), arch="nin_deep", weight_decay=0.1, pad=1)
    monkeypatch.setattr(defaults, "small_images", lambda *_: later)
    before = finished[1].json
    assert again("--json").json == before
    assert again("--epochs=6", "--json").json["settings"] == before["settings"] | {"epochs": 6}


def test_a_dropped_flag_is_not_taken_for_a_changed_default(again, command, tiny, tmp_path):
    outcome = command("train", *tiny, "--epochs=5", f"--output_dir={tmp_path}")
    assert outcome.status == 2
    assert "learning_rate: 0.2 →" in outcome.stderr


def test_overwrite_starts_again_with_other_settings(again, tmp_path):
    flags = ["--overwrite", "--epochs=1", "--precision=float16", "--accumulate=2", "--json"]
    assert again(*flags).json["settings"]["precision"] == "float16"
    assert [path.name for path in tmp_path.glob("checkpoints/*")] == ["step-000000006.npz"]


def test_two_runs_cannot_share_a_folder(again, tmp_path):
    with filelock.FileLock(tmp_path / ".lock"):
        outcome = again()
    assert outcome.status == 2
    assert "Another run is using" in outcome.stderr


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
@pytest.mark.parametrize("name", ["model.keras", "logs/notes.txt", "run.json", "config.yaml"])
def test_a_folder_with_other_work_is_refused(command, tiny, tmp_path, name, flags):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("precious")
    outcome = command("train", *tiny, f"--output_dir={tmp_path}", *flags)
    assert outcome.status == 2
    assert (tmp_path / name).read_text() == "precious"


def test_another_tools_run_is_not_overwritten(command, tiny, tmp_path):
    (tmp_path / "run.json").write_text('{"experiment": 1}')
    (tmp_path / "checkpoints").mkdir()
    assert command("train", *tiny, f"--output_dir={tmp_path}", "--overwrite").status == 2
    assert (tmp_path / "checkpoints").exists()


def test_a_phone_model_alone_is_still_earlier_work(again, tmp_path):
    shutil.rmtree(tmp_path / "checkpoints")
    (tmp_path / "model.keras").unlink()
    assert "seed: 0 → 1" in again("--seed=1").stderr
    assert (tmp_path / "model.tflite").exists()


def test_a_stricter_gate_keeps_a_finished_runs_file(again, tmp_path):
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    metrics["tflite"]["agreement"] = 0.95
    (tmp_path / "metrics.json").write_text(json.dumps(metrics))
    assert "95.0%, below --min_agreement=0.99" in again("--min_agreement=0.99").stderr
    assert (tmp_path / "model.tflite").exists()


def test_starting_weights_bring_their_network(finished, command, colours, tmp_path):
    flags = [f"--data={colours}", f"--weights={finished[0]}/model.keras", "--max_steps=1"]
    metrics = command("train", *flags, f"--output_dir={tmp_path}", "--json").json
    for name in ("arch", "width", "batch_norm", "image_size"):
        assert metrics["settings"][name] == finished[1].json["settings"][name]


def test_a_run_never_replaces_its_starting_weights(finished, again, tmp_path):
    outcome = again("--overwrite", "--arch=nin_small", f"--weights={tmp_path}/model.keras")
    assert outcome.status == 2
    assert "among the files" in outcome.stderr
    assert contents(tmp_path) == contents(finished[0])


def test_a_run_without_checkpoints_is_not_trained_anew(finished, again, tmp_path):
    shutil.rmtree(tmp_path / "checkpoints")
    assert again().status == 0
    assert "no checkpoints" in again("--epochs=6").stderr
    assert contents(tmp_path) == contents(finished[0])


def test_a_failed_export_leaves_no_earlier_phone_model(again, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError("the disk is full")

    monkeypatch.setattr("trainers.runs.job.export_task", fail)
    assert again("--epochs=6").status == 2
    assert not (tmp_path / "model.tflite").exists()


@pytest.mark.parametrize("damage", ["model.keras", "model.tflite", "metrics.json"])
def test_a_damaged_output_is_made_again(finished, again, tmp_path, damage):
    cut = b'{"format": 1}' if damage == "metrics.json" else (tmp_path / damage).read_bytes()[:999]
    (tmp_path / damage).write_bytes(cut)
    assert again("--json").json["history"] == finished[1].json["history"]
    assert (tmp_path / "model.tflite").read_bytes() == (finished[0] / "model.tflite").read_bytes()
    assert keras.models.load_model(tmp_path / "model.keras").labels.names[0] == "blue"


def test_its_config_repeats_a_run_from_another_folder(
    finished, command, last_checkpoint, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    flags = [f"--config={finished[0]}/config.yaml", "--output_dir=copy", "--export=false"]
    assert command("train", *flags, "--json").json["tflite"] is None
    np.testing.assert_equal(last_checkpoint(tmp_path / "copy"), last_checkpoint(finished[0]))


def test_a_runs_folder_stands_for_its_model(finished, command, colours):
    model = f"--model={finished[0]}"
    assert command("evaluate", model, f"--data={colours}", "--json").json["top1"] == 1
    [file] = command("benchmark", model, "--threads=1", "--seconds=0.01", "--json").json["models"]
    assert file["path"] == str(finished[0] / "model.tflite")


def test_a_run_never_replaces_its_starting_model(finished, command, colours, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "run")
    flags = [f"--data={colours}", f"--model={folder}", f"--output_dir={folder}", "--overwrite"]
    assert "among the files" in command("train", *flags).stderr
    assert contents(folder) == contents(finished[0])


def test_another_quantization_is_exported_with_no_more_training(finished, again, tmp_path):
    metrics = again("--quantization=none", "--json").json
    assert (metrics["history"], metrics["tflite"]["quantization"]) == (
        finished[1].json["history"],
        "none",
    )
    assert (tmp_path / "model.tflite").stat().st_size == metrics["tflite"]["size_bytes"]
    assert metrics["tflite"]["size_bytes"] > finished[1].json["tflite"]["size_bytes"]


def test_export_warns_when_it_verifies_on_training_images(
    finished, command, colours, tmp_path, caplog
):
    model, output = f"--model={finished[0]}/model.keras", f"--output={tmp_path}/model.tflite"
    assert command("export", model, output, f"--data={colours}/train").status == 0
    assert "Training images are among those scored" in caplog.text


def test_edited_data_with_its_own_splits_draws_no_such_warning(again, command, colours, tmp_path):
    edited = shutil.copytree(colours, tmp_path / "edited")
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    metrics["data"]["source"] = str(edited)
    (tmp_path / "metrics.json").write_text(json.dumps(metrics))
    (edited / "train/red/0.png").unlink()
    flags = [f"--model={tmp_path}/model.tflite", f"--data={edited}", "--validation_fraction=0.2"]
    assert command("evaluate", *flags, "--json").json["warnings"] == []


def test_a_line_break_in_a_class_name_shifts_no_label(command, colours, tmp_path):
    data = shutil.copytree(colours, tmp_path / "data")
    for split in data.iterdir():
        (split / "blue").rename(split / "deep\nblue")
    flags = [f"--data={data}", "--width=0.1", "--max_steps=1", "--export=false"]
    assert command("train", *flags, f"--output_dir={tmp_path}/run").status == 0
    assert (tmp_path / "run/labels.txt").read_text() == "deep blue\ngreen\nred\n"
