"""What a run leaves behind: its warnings, and one checkpoint."""

import json
import shutil
from pathlib import Path

import pytest

from nin_keras.logs import collecting_warnings, get_logger
from nin_keras.models.model_file import load_model
from trainers.runs.folder import RunFolder
from trainers.runs.outputs import Outputs, write_outputs

log = get_logger("trainers.anywhere")


def test_a_resumed_run_reports_each_warning_once_and_keeps_one_checkpoint(
    train, photos, tmp_path, caplog
):
    def warn_and_crash(row):
        if row["epoch"] == 3:
            log.warning("Said only by the %s attempt.", "first")
            raise KeyboardInterrupt

    run = tmp_path / "run"
    (photos / "cat/broken.png").write_text("not a photo")
    with pytest.raises(KeyboardInterrupt):
        train(photos, run, epochs=4, on_epoch=warn_and_crash)
    assert len(list(run.glob("checkpoints/*"))) == 3
    (run / "checkpoints/step-000000006.npz").write_bytes(b"")
    result = train(photos, run, epochs=4)

    printed = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    printed = [text for text in printed if "tf.function" not in text]  # TensorFlow's own
    stored = json.loads((run / "metrics.json").read_text())["warnings"]
    assert sorted(stored) == sorted(set(printed)) == sorted(result.metrics["warnings"])
    for part in ("broken.png", "first attempt", "is damaged"):
        assert any(part in text for text in stored)
        assert part in (run / "report.html").read_text()
    assert [path.name for path in run.glob("checkpoints/*")] == ["step-000000008.npz"]

    # Earlier releases left three, and a finished run is not tidied, even if a file is made again.
    shutil.copy(run / "checkpoints/step-000000008.npz", run / "checkpoints/step-000000006.npz")
    (run / "report.html").unlink()
    train(photos, run, epochs=4)
    assert len(list(run.glob("checkpoints/*"))) == 2


def test_the_exports_and_the_reports_own_warnings_reach_both_files(tmp_path):
    def export(_path):
        get_logger("tflite.gate").warning("Of the export.")
        return {"passed": True}

    def report(path, title, metrics):
        log.warning("Of the report.")
        path.write_text(" ".join(metrics["warnings"]))

    model = load_model(Path(__file__).parents[2] / "contract/stored/v1/model.keras")
    outputs = Outputs(model, model.labels, {}, export, report)
    with collecting_warnings() as warnings:
        metrics = write_outputs(RunFolder(tmp_path), outputs, {"steps": 1}, warnings)
    assert metrics["warnings"] == ["Of the export.", "Of the report."]
    assert (tmp_path / "report.html").read_text() == "Of the export. Of the report."
    log.warning("After the run.")
    assert len(warnings.messages) == 2
