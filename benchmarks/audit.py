"""What an audit finds of wrong labels and copies planted in the flowers, and how its time grows.

python -m benchmarks.audit

The larger set has ten different crops of each flower. Each audit is a new process that has not
seen its photos before.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.commands import reference_data, run

WRONG_LABELS, COPIES, FIRST_SUSPECTS, TIMES = 50, 30, 100, 10


def plant(flowers: Path, folder: Path, seed: int) -> tuple[set[str], list[set[str]]]:
    """Gives the paths with a wrong label, and those of each photo and its copy."""
    random, photos = np.random.default_rng(seed), sorted(flowers.glob("*/*.jpg"))
    classes = sorted({photo.parent.name for photo in photos})
    wrong, pairs = set(), []
    for place, index in enumerate(random.permutation(len(photos))):
        label = photos[index].parent.name
        if place < WRONG_LABELS:
            label = random.choice([other for other in classes if other != label])
        path = folder / label / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photos[index], path)
        if place < WRONG_LABELS:
            wrong.add(str(path))
        elif place < WRONG_LABELS + COPIES:
            copy = path.with_stem(f"copy-{index}")
            with Image.open(path) as photo:
                resized = ImageOps.scale(photo, random.uniform(0.3, 0.9))
            resized.save(copy, quality=int(random.integers(50, 96)))
            pairs.append({str(path), str(copy)})
    return wrong, pairs


def multiply(planted: Path, folder: Path) -> None:
    """Each corner and the centre, and their mirror images: an audit skips work on copies."""
    for path in planted.glob("*/*.jpg"):
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        with Image.open(path) as photo:
            for number, (x, y) in enumerate([(0, 0), (0, 2), (2, 0), (2, 2), (1, 1)]):
                box = np.array([x, y, x + 8, y + 8]) * np.tile(photo.size, 2) / 10
                crop = photo.resize(photo.size, Image.Resampling.BILINEAR, tuple(box))
                for side, view in enumerate((crop, ImageOps.mirror(crop))):
                    view.save(folder / path.parent.name / f"{path.stem}-{number}-{side}.jpg")


def timed_audit(folder: Path) -> tuple[Any, float]:
    started = time.monotonic()
    audit = run("audit", f"--data={folder}", f"--output_dir={folder}-audit")
    seconds = time.monotonic() - started
    print(f"{audit['images']:,} photos: {seconds:.0f} s.", flush=True)
    return audit, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    flags, flowers = parser.parse_args(), reference_data() / "flowers/train"
    with tempfile.TemporaryDirectory() as scratch:
        planted, larger = Path(scratch, "planted"), Path(scratch, "larger")
        wrong, pairs = plant(flowers, planted, flags.seed)
        audit, seconds = timed_audit(planted)
        suspects = [suspect["path"] for suspect in audit["suspects"]]
        caught = len(wrong.intersection(suspects[:FIRST_SUSPECTS]))
        groups = list(map(set, audit["duplicates"]))
        found = sum(any(pair <= group for group in groups) for pair in pairs)
        print(
            f"Of {WRONG_LABELS} wrong labels, {len(wrong.intersection(suspects[:WRONG_LABELS]))} "
            f"are in the first {WRONG_LABELS} suspects, {caught} in the first {FIRST_SUSPECTS} "
            f"and {len(wrong.intersection(suspects))} in all {len(suspects)}.\n"
            f"Of {COPIES} copies, {found} are found. "
            f"Groups that were not planted: {sum(group not in pairs for group in groups)}."
        )
        multiply(planted, larger)
        ratio = timed_audit(larger)[1] / seconds
    print(f"{TIMES} times the photos took {ratio:.1f} times as long.")


if __name__ == "__main__":
    main()
