"""Train, score, run and export an object detector."""

from argparse import Namespace
from typing import Any

from trainers.cli.command import USER_MISTAKE, Result, run
from trainers.cli.flags import ActionParser, Parser, fraction, path
from trainers.cli.training_flags import training_options, training_parser

__all__ = ["main", "parser"]

DATA = {"required": True, "help": "a folder in Pascal VOC's or COCO's layout, or a COCO .json file"}
MODEL = {"required": True, "help": "a detector's .keras or .tflite file; repeat it for an ensemble"}
FOR_CLASSIFIERS = (
    "max_latency_ms",
    "max_size_mb",
    "label_smoothing",
    "dropout",
    "head",
    "aux_heads",
)


def parser() -> ActionParser:
    changes: dict[str, Any] = dict.fromkeys(FOR_CLASSIFIERS) | {
        "data": DATA,
        "arch": {"choices": ["googlenet"]},
        "recipe": {"choices": ["rcnn"], "help": "the paper's method, in place of the fast one"},
        "min_agreement": {
            "help": "fail unless the TFLite file and Keras agree on this share of the boxes"
        },
    }
    train = training_parser("detector train", "Train, export and report.", changes)

    evaluate = Parser("detector evaluate", "Score a detector or an ensemble.")
    evaluate.add_shared("model", **MODEL)
    evaluate.add_shared("data", **DATA)
    evaluate.add_held_out_flags()

    predict = Parser("detector predict", "Write COCO-format JSON and pictures with boxes.")
    predict.add_argument("images", nargs="+", type=path, metavar="IMAGE", help="the photos")
    predict.add_shared("model", **MODEL)
    predict.add_shared("output_dir", default="detections", help="for the pictures (detections)")
    predict.add_shared("output", help="the JSON file (default: detections.json in --output_dir)")
    predict.add_argument(
        "--min_score", type=fraction, default=0.5, metavar="SCORE", help="the lowest kept (0.5)"
    )

    export = Parser(
        "detector export", "Write a verified .tflite file again.", "quantization", "seed"
    )
    export.add_shared("model", required=True, help="a detector's .keras file")
    export.add_shared("data", **DATA)
    export.add_shared("output", required=True, help="the .tflite file to write")
    export.add_shared("validation_fraction", default=0.2)
    export.add_shared("min_agreement", **changes["min_agreement"])
    actions = {"train": train, "evaluate": evaluate, "predict": predict, "export": export}
    return ActionParser("detector", __doc__, actions)


def main(flags: Namespace) -> Result:
    actions = {"train": _train, "evaluate": _evaluate, "predict": _predict, "export": _export}
    return actions[flags.action](flags)


def _train(flags: Namespace) -> Result:
    from trainers.tasks.detection.training import train

    return train(training_options(flags)).result()


def _evaluate(flags: Namespace) -> Result:
    from trainers.inference.detection_scores import score_models, score_table

    document = score_models(flags.model, flags.data, flags.validation_fraction, flags.seed)
    return Result(document, score_table(document))


def _predict(flags: Namespace) -> Result:
    from trainers.inference.detections import detect_in_files, summary

    output = flags.output or flags.output_dir / "detections.json"
    document = detect_in_files(flags.model, flags.images, flags.output_dir, output, flags.min_score)
    return Result(document, summary(document, output), USER_MISTAKE if document["errors"] else 0)


def _export(flags: Namespace) -> Result:
    from trainers.inference.detector_export import export_file, summary

    document = export_file(flags)
    return Result(document, summary(document), status=0 if document["passed"] else 1)


if __name__ == "__main__":
    run(parser(), main)
