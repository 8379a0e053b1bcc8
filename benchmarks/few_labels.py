"""Training on a few labels, with and without the other training photos as unlabelled ones.

NIN_KERAS_DATA=FOLDER python -m benchmarks.few_labels

Each draw takes other photos to label. The TFLite file is scored on all the validation photos.
"""

import argparse
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.commands import cpu_minutes, reference_data, run

NIN = ("--arch=nin_small", "--image_size=96")


class Row(NamedTuple):
    data: str
    labels: int
    """For each class, or in all if they are `suggested`."""
    flags: tuple[str, ...] = ()
    has_unlabelled: bool = True
    has_strays: bool = False
    suggested: bool = False


ROWS = {
    "flowers": Row("flowers", 20),
    "flowers-alone": Row("flowers", 20, has_unlabelled=False),
    "strays": Row("flowers", 20, has_strays=True),
    "suggested": Row("flowers", 25, suggested=True),
    "nin": Row("flowers", 20, NIN),
    "nin-alone": Row("flowers", 20, NIN, has_unlabelled=False),
    "cartons": Row("cartons", 10),
    "cartons-alone": Row("cartons", 10, has_unlabelled=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/few_labels"))
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2])
    given, data = parser.parse_args(), reference_data().resolve()
    for name in given.only:
        for draw in given.draws:
            folder, row = given.output_dir / f"{name}-{draw}", ROWS[name]
            shutil.rmtree(folder, ignore_errors=True)
            lay_out(folder, data, row, draw)
            flags = [f"--data={folder / 'data'}", f"--output_dir={folder / 'run'}", *row.flags]
            flags += [f"--unlabelled={folder / 'unlabelled'}"] * row.has_unlabelled
            before = cpu_minutes()
            metrics = run("train", *flags, f"--seed={draw}")
            file, teacher = metrics["tflite"], metrics.get("teacher", {})
            print(
                f"{name}, draw {draw}: {file['top1']:.1%} in {file['quantization']}, "
                f"{metrics['keras']['top1']:.1%} in Keras; {cpu_minutes() - before:.2f} CPU "
                f"minutes; teacher: {teacher.get('name')}, for {teacher.get('used', 0)} photos",
                flush=True,
            )


def lay_out(folder: Path, data: Path, row: Row, draw: int) -> None:
    """Links the labelled photos into `data`, and the others into `unlabelled`."""
    source, generator = data / row.data, np.random.default_rng(draw)
    if row.suggested:
        flags = f"--unlabelled={source / 'train'}", f"--output_dir={folder / 'page'}"
        picks = run("suggest", *flags, f"--count={row.labels}", f"--seed={draw}")["photos"]
        labelled = {Path(each["path"]) for each in picks}
    else:
        classes = (sorted(each.iterdir()) for each in sorted((source / "train").iterdir()))
        labelled = {x[n] for x in classes for n in generator.permutation(len(x))[: row.labels]}
    for photo in [*labelled, *source.glob("val/*/*")]:
        link(folder / "data" / photo.relative_to(source), photo)
    others = set(source.glob("train/*/*")) - labelled
    others |= set(data.glob("imagenet-sample/val/*/*")) if row.has_strays else set()
    for number, photo in enumerate(sorted(others)):
        link(folder / "unlabelled" / f"{number}{photo.suffix}", photo)


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


if __name__ == "__main__":
    main()
