import json
from pathlib import Path

import pytest

from trainers.cli import summaries
from trainers.runs.lifecycle import RunResult
from trainers.tasks.classification.job import ClassificationJob
from trainers.tasks.compression.job import CompressionJob
from trainers.tasks.detection.job import DetectionJob

STORED = Path(__file__).parents[2] / "contract/stored"
JOBS = {"v1": ClassificationJob, "v1-detector": DetectionJob, "v1-compressed": CompressionJob}


def summary(run, classes=10, **phone):
    metrics = json.loads((STORED / run / "metrics.json").read_text())
    metrics["data"]["classes"] = classes
    metrics["tflite"] |= phone
    scores = JOBS[run].summary(None, metrics)
    return summaries.run_result(RunResult(Path("absent"), metrics, run, scores))


def test_top5_is_shown_from_six_classes():
    assert ["top-5" in summary("v1", classes).text for classes in (5, 6)] == [False, True]


@pytest.mark.parametrize("run", ["v1", "v1-detector"])
def test_a_float_input_is_mentioned(run):
    for mode in ("int8", "full_integer", "dynamic", "float16", "int16x8", "none"):
        text = summary(run, quantization=mode, fp16_agreement=1, multiply_adds=1).text
        assert ("float32 RGB" in text) == (mode not in ("int8", "full_integer"))
        assert ("MediaPipe's GPU option needs another" in text) == ("float32 RGB" not in text)


@pytest.mark.parametrize("run", ["v1", "v1-detector", "v1-compressed"])
@pytest.mark.parametrize("least", [None, 0.99])
def test_a_failed_export_blames_min_agreement_only_if_it_was_given(run, least):
    result = summary(run, passed=False, min_agreement=least)
    assert (result.status, "--min_agreement" in result.text) == (1, least is not None)
    assert "model.tflite" not in result.text
