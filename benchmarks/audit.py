"""What an audit finds of wrong labels and copies that were planted, and how its time grows.

python -m benchmarks.audit

The cases are flowers and cartons, a small and a large set of each. `--timing` also audits ten
different crops of each flower, with MobileNetV4 and in a process that has not seen its photos.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.commands import reference_data, run
from trainers import api

TIMES = 10
# The data, its photos, the wrong labels and the copies.
CASES = [("flowers", 210, 10, 0), ("cartons", 210, 10, 0)]
CASES += [("flowers", 1000, 50, 30), ("cartons", 864, 43, 0)]


def plant(
    data: Path, folder: Path, count: int, errors: int, copies: int, seed: int
) -> tuple[set[str], list[set[str]]]:
    """Gives the paths with a wrong label, and those of each photo and its copy."""
    random, photos = np.random.default_rng(seed), sorted(data.glob("*/*.jpg"))
    classes = sorted({photo.parent.name for photo in photos})
    wrong, pairs = set(), []
    for place, index in enumerate(random.permutation(len(photos))[:count]):
        label = photos[index].parent.name
        if place < errors:
            label = random.choice([other for other in classes if other != label])
        path = folder / label / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photos[index], path)
        if place < errors:
            wrong.add(str(path))
        elif place < errors + copies:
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


def seconds_of_audit(folder: Path) -> float:
    os.environ["NIN_KERAS_CACHE"], started = f"{folder}-cache", time.monotonic()
    run("audit", f"--data={folder}", "--arch=mobilenet_v4", f"--output_dir={folder}-timed")
    return time.monotonic() - started


def measure(folder: Path, wrong: set[str], pairs: list[set[str]], arch: str | None) -> str:
    audit = api.audit(folder, arch=arch, output_dir=f"{folder}-audit")
    suspects, estimate = (
        [each["path"] for each in audit["suspects"]],
        audit["estimated_wrong_labels"],
    )
    first, groups = suspects[: len(wrong)], list(map(set, audit["duplicates"]))
    found = sum(any(pair <= group for group in groups) for pair in pairs)
    return (
        f"{audit['features']}: estimated {estimate} of {len(wrong)} wrong labels. "
        f"{len(wrong.intersection(suspects[:estimate]))} are in the first {estimate} suspects, "
        f"{len(wrong.intersection(first))} in the first {len(first)} and "
        f"{len(wrong.intersection(suspects))} in all {len(suspects)}. Copies: {found} of "
        f"{len(pairs)}, and {sum(group not in pairs for group in groups)} other groups."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--arch", help="the network, in place of the audit's own choice")
    parser.add_argument("--timing", action="store_true")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, count, errors, copies in CASES:
            data, folder = reference_data() / name / "train", Path(scratch, f"{name}-{count}")
            planted = plant(data, folder, count, errors, copies, flags.seed)
            print(f"{count:,} {name}, {measure(folder, *planted, flags.arch)}", flush=True)
        if flags.timing:
            multiply(smaller := Path(scratch, "flowers-1000"), larger := Path(scratch, "larger"))
            short, long = seconds_of_audit(smaller), seconds_of_audit(larger)
            print(f"{short:.0f} s, and {long:.0f} s for {TIMES} times the photos.")


if __name__ == "__main__":
    main()
