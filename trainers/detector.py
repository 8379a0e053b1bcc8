"""Train, score, run and export an object detector."""

from argparse import Namespace

from trainers import api
from trainers.cli import summaries
from trainers.cli.command import USER_MISTAKE, Result, run
from trainers.cli.parser import ActionParser, options_of

__all__ = ["main", "parser"]

ACTIONS = {
    "train": "Train, export and report.",
    "evaluate": "Score a detector or an ensemble.",
    "predict": "Write pictures with boxes, and COCO-format JSON or a CSV table.",
    "export": "Write a saved detector as a verified .tflite file.",
}


def parser() -> ActionParser:
    return ActionParser("detector", __doc__, ACTIONS)


def main(flags: Namespace) -> Result:
    options = options_of(flags)
    match flags.action:
        case "train":
            return summaries.run_result(api.train_detector(**options))
        case "evaluate":
            scores = api.evaluate_detector(**options)
            return Result(scores, summaries.detection_scores(scores))
        case "predict":
            found = api.predict_detector(**options)
            return Result(found, summaries.detections(found), USER_MISTAKE * bool(found["errors"]))
    phone = api.export_detector(**options)
    return Result(phone, summaries.detector_export(phone), status=0 if phone["passed"] else 1)


if __name__ == "__main__":
    run(parser(), main)
