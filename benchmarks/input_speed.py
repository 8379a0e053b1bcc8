"""Images a second with ImageNet's full augmentation, against stock tf.data and torchvision.

NIN_KERAS_DATA=FOLDER python -m benchmarks.input_speed

It needs the `benchmarks` extra, and imagenet-sample/ in the folder.
"""

import argparse
import shutil
import tempfile

from benchmarks.commands import conclude, reference_data
from benchmarks.peers.work import Photos
from benchmarks.turns import Contender, compare, take_turns

TARGETS = {"stock tf.data": 2.0, "torchvision": 2.5}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3.0, help="of each turn")
    flags = parser.parse_args()
    from nin_keras.data import load_dataset
    from nin_keras.data.pipeline.colour import LIGHTING
    from tflite.benchmark.latency import cpu_name

    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(reference_data() / "imagenet-sample/val", f"{folder}/train")
        split = load_dataset(folder, validation_fraction=0).train
        paths = [split.name(index) for index in range(len(split))]
        photos = Photos(folder, paths, split.targets.tolist(), LIGHTING)
        contenders = {
            "ours": Contender("ours.load", photos),
            "stock tf.data": Contender("stock_keras.load", photos),
            "torchvision": Contender("pytorch.load", photos),
        }
        rates = take_turns(contenders, flags.rounds, flags.seconds, queued=8)
    print(f"{len(paths)} photos, on {cpu_name()}:")
    conclude({f"{x}× {peer}": compare(rates, "ours", peer) >= x for peer, x in TARGETS.items()})


if __name__ == "__main__":
    main()
