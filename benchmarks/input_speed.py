"""Images a second with ImageNet's full augmentation, against stock tf.data and torchvision.

NIN_KERAS_DATA=FOLDER python -m benchmarks.input_speed

It needs the `benchmarks` extra, and imagenet-sample/ in the folder.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks.commands import reference_data
from benchmarks.peers.work import Photos
from benchmarks.turns import Contender, compare, take_turns

PEERS = ("stock tf.data", "torchvision")
SHORT_SIDE = 256
SMALL = f"ours with short_side={SHORT_SIDE}"
# A large photo is a mosaic, since an enlarged one would have too little detail to decode. At
# 1,500 × 1,125 it is read in place: the cache would shrink a far larger one once and for all.
TILE, TILES_ACROSS, LARGE_PHOTOS = (500, 375), 3, 64


def write_large(photos: list[Path], folder: Path) -> None:
    tiles = [ImageOps.fit(Image.open(photo).convert("RGB"), TILE) for photo in photos]
    (folder / "mosaics").mkdir(parents=True)
    for index in range(LARGE_PHOTOS):
        mosaic = Image.new("RGB", (TILES_ACROSS * TILE[0], TILES_ACROSS * TILE[1]))
        for place in range(TILES_ACROSS**2):
            row, column = divmod(place, TILES_ACROSS)
            tile = tiles[(index * TILES_ACROSS**2 + place) % len(tiles)]
            mosaic.paste(tile, (column * TILE[0], row * TILE[1]))
        mosaic.save(folder / f"mosaics/{index}.jpg", quality=90)


def contenders(folder: Path) -> dict[str, Contender]:
    from nin_keras.data import load_dataset
    from nin_keras.data.pipeline.colour import LIGHTING

    split = load_dataset(folder, validation_fraction=0).train
    paths = [split.name(index) for index in range(len(split))]
    photos = Photos(str(folder), paths, split.targets.tolist(), LIGHTING)
    return {
        "ours": Contender("ours.load", photos, None),
        SMALL: Contender("ours.load", photos, SHORT_SIDE),
        "validation": Contender("ours.validate", photos),
        "stock tf.data": Contender("stock_keras.load", photos),
        "torchvision": Contender("pytorch.load", photos),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3.0, help="of each turn")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    flags = parser.parse_args()
    from tflite.benchmark.latency import cpu_name

    sample = reference_data() / "imagenet-sample/val"
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NIN_KERAS_CACHE"] = f"{folder}/cache"
        shutil.copytree(sample, f"{folder}/usual/train")
        write_large(sorted(sample.glob("*/*")), Path(folder, "large/train"))
        for size in ("usual", "large"):
            everyone = contenders(Path(folder, size))
            chosen = {name: everyone[name] for name in ("ours", SMALL, "validation", *flags.peers)}
            rates = take_turns(chosen, flags.rounds, flags.seconds, queued=8)
            print(f"{size} photos, on {cpu_name()}:")
            for peer in flags.peers:
                compare(rates, "ours", peer)
                compare(rates, SMALL, peer)
            compare(rates, "validation", "ours")


if __name__ == "__main__":
    main()
