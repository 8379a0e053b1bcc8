import json
from pathlib import Path

import pytest

from trainers.cli import summaries
from trainers.runs.lifecycle import RunResult

STORED = Path(__file__).parents[2] / "contract/stored"


def summary(run, classes=10, **phone):
    metrics = json.loads((STORED / run / "metrics.json").read_text())
    metrics["data"]["classes"] = classes
    metrics["tflite"] |= phone
    return summaries.run_result(RunResult(Path("absent"), metrics, model=run))


def test_top5_is_shown_from_six_classes():
    assert ["top-5" in summary("v1", classes).text for classes in (5, 6)] == [False, True]


@pytest.mark.parametrize("run", ["v1", "v1-detector"])
def test_a_float_input_is_mentioned(run):
    for mode in ("int8", "dynamic", "float16", "int16x8", "none"):
        assert ("float32 RGB" in summary(run, quantization=mode).text) == (mode != "int8")


@pytest.mark.parametrize("run", ["v1", "v1-detector", "v1-compressed"])
@pytest.mark.parametrize("least", [None, 0.99])
def test_a_failed_export_blames_min_agreement_only_if_it_was_given(run, least):
    result = summary(run, passed=False, min_agreement=least)
    assert (result.status, "--min_agreement" in result.text) == (1, least is not None)
    assert "model.tflite" not in result.text
