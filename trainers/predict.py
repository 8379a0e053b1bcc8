"""Label image files, and draw where in each photo the model sees its answers."""

import logging
from argparse import Namespace
from typing import Any

from trainers.cli.command import USER_MISTAKE, Result, run
from trainers.cli.flags import Parser, path, positive_int

__all__ = ["main", "parser"]


def parser() -> Parser:
    flags = Parser("predict", __doc__, "arch", "image_size", "crops")
    flags.add_argument("images", nargs="+", type=path, metavar="IMAGE", help="the files to label")
    flags.add_shared("model", help="a .keras or .tflite file; repeat it for an ensemble")
    flags.add_shared("weights", help="with --arch, in place of --model: imagenet, or a file")
    flags.add_argument(
        "--top", type=positive_int, default=5, metavar="N", help="classes to list (default: 5)"
    )
    flags.add_argument(
        "--maps", type=path, metavar="FOLDER", help="draw each listed class's map over the photo"
    )
    for name in ("input_range", "labels", "from_logits"):
        flags.add_shared(name)
    return flags


def main(flags: Namespace) -> Result:
    from nin_keras.evaluation import Ensemble
    from nin_keras.evaluation.class_order import unnamed_outputs_warning
    from trainers.inference.classifiers import open_predictors
    from trainers.inference.paths import check_files
    from trainers.inference.predictions import MapWriter, label_files

    check_files(flags.images)
    predictors = open_predictors(flags)
    ensemble = Ensemble(predictors, crops=flags.crops)
    warning = unnamed_outputs_warning(ensemble.labels)
    if warning and not flags.labels and warning not in ensemble.warnings:
        logging.getLogger("trainers.predict").warning(warning)
    maps = MapWriter(predictors, flags.maps, flags.images) if flags.maps else None
    answers = label_files(ensemble, flags.images, flags.top, maps)
    text = "\n".join(_describe(answer) for answer in answers if answer["predictions"])
    return Result(answers, text, USER_MISTAKE if any("error" in a for a in answers) else 0)


def _describe(answer: dict[str, Any]) -> str:
    lines = [answer["path"]]
    for guess in answer["predictions"]:
        picture = f"  ->  {guess['picture']}" if "picture" in guess else ""
        lines.append(f"  {guess['score']:6.1%}  {guess['label']}{picture}")
    return "\n".join(lines)


if __name__ == "__main__":
    run(parser(), main)
