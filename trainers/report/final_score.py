"""Why a run's final score can differ from its last epoch's."""

from collections.abc import Mapping
from typing import Any


def final_score_reasons(metrics: Mapping[str, Any], has_batch_norm: bool = False) -> list[str]:
    """Gives a clause for each thing that this run did to its model after the last epoch."""
    settings, calibration = metrics["settings"], metrics.get("calibration", {})
    kept_best = settings.get("keep_best")
    reasons = {
        "it has the weights of the best epoch": kept_best,
        "its weights are an average over the last steps": (
            settings.get("average_decay") and not kept_best
        ),
        "its batch normalisation's statistics were measured afresh": (
            has_batch_norm and not (kept_best or settings.get("frozen_statistics"))
        ),
        "its last layer was fitted again, with the photos that had been set aside": (
            calibration.get("refitted")
        ),
        "it has the class unknown, and a photo called that is a mistake": settings.get("unknown"),
        f"it computes in float32, not in {settings.get('precision')}": (
            settings.get("precision", "float32") != "float32"
        ),
    }
    return [reason for reason, applies in reasons.items() if applies]
