"""Convert a Keras classifier to a TFLite file for phones, and verify it in LiteRT."""

import logging
from argparse import Namespace

from trainers.cli.command import Result, run
from trainers.cli.flags import Parser

__all__ = ["main", "parser"]


def parser() -> Parser:
    model = ["model", "arch", "weights", "image_size", "input_range", "labels", "from_logits"]
    parser = Parser("export", __doc__, *model, "data", "quantization", "min_agreement", "seed")
    parser.add_shared("output", required=True, help="the .tflite file to write")
    parser.add_shared("validation_fraction", default=0.2)
    parser.add_argument(
        "--class_maps",
        action="store_true",
        help="give the class maps as a second output; the Task Library refuses such a file",
    )
    return parser


def main(flags: Namespace) -> Result:
    from nin_keras.data import load_dataset
    from tflite.exporting import check_request, export
    from trainers.inference.classifiers import open_classifier
    from trainers.runs.leakage import leakage_warning

    check_request(flags.output, flags.quantization, flags.min_agreement, flags.data is not None)
    classifier = open_classifier(flags)
    dataset = None
    if flags.data is not None:
        dataset = load_dataset(
            flags.data, validation_fraction=flags.validation_fraction, seed=flags.seed
        )
        for model in flags.model or []:
            if leak := leakage_warning(model, flags.data, dataset):
                logging.getLogger("trainers.export").warning(leak)
    result = export(
        classifier,
        flags.output,
        dataset,
        quantization=flags.quantization,
        min_agreement=flags.min_agreement,
        class_maps=flags.class_maps,
        seed=flags.seed,
    )
    return Result(result.to_json(), result.summary(), status=0 if result.passed else 1)


if __name__ == "__main__":
    run(parser(), main)
