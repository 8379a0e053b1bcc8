"""Train GoogLeNet on ImageNet: trainers.train with that recipe as its defaults."""

import argparse

from trainers.cli.command import Result, run
from trainers.cli.flags import Parser
from trainers.cli.training_flags import training_options, training_parser

HOW_TO_SUPPLY_IMAGENET = """\
--data is missing. ImageNet's licence does not allow an automatic download: get ILSVRC2012 from
image-net.org or from Kaggle (imagenet-object-localization-challenge), then give one of
  --data=FOLDER             with train/<wnid>/ and val/<wnid>/
  --data=FOLDER             as Kaggle lays it out: ILSVRC/ and LOC_val_solution.csv
  --data=FOLDER             of TFRecord shards: train-00000-of-01024, validation-00000-of-00128, ...
  --data=tfds:imagenet2012  with the two tar files in ~/tensorflow_datasets/downloads/manual
Any folder with a sub-folder of photos for each class works too, and so does --data=sample."""


def parser() -> Parser:
    return training_parser("imagenet", __doc__, {})


def main(flags: argparse.Namespace) -> Result:
    from nin_keras.errors import InputError
    from trainers.tasks.classification.training import train

    if flags.data is None:
        raise InputError(HOW_TO_SUPPLY_IMAGENET)
    return train(training_options(flags, imagenet_defaults=True)).result()


if __name__ == "__main__":
    run(parser(), main)
