"""Fine-tuning on flowers, in float32: whole commands, timed, beside timm.

NIN_KERAS_DATA=FOLDER python -m benchmarks.fine_tuning [CASE ...]

The folder holds bvlc_googlenet.caffemodel, flowers/ and imagenet-sample/. The case `mobilenet`
needs the `benchmarks` extra.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.commands import cpu_minutes, reference_data, run
from tflite.benchmark.latency import cpu_name, latencies

RUNS = Path("runs/fine_tuning")
MOBILENET = ("--arch=mobilenet_v4", "--weights=imagenet")
FIXED = ("--precision=float32", "--quantization=int8")
SEEDS = range(3)
TIMM_RATES = (2e-4, 5e-4, 1.5e-3)
FEW = 20
ROUNDS = 7


def fine_tune(data: Path, folder: Path, *flags: str) -> dict[str, Any]:
    """The run's metrics, with the whole command's time as "wall"."""
    start = time.perf_counter()
    where = (f"--data={data}", f"--output_dir={folder}", "--overwrite")
    metrics: dict[str, Any] = run("train", *where, *FIXED, *flags)
    metrics["wall"], phone = time.perf_counter() - start, metrics["tflite"]
    print(
        f"{folder.name}: {metrics['wall']:.0f} s; Keras {metrics['keras']['top1']:.1%}, int8 "
        f"{phone['top1']:.1%}, agreement {phone['agreement']:.1%}; "
        f"{phone['size_bytes'] / 1e6:.2f} MB",
        flush=True,
    )
    return metrics


def timm(*arguments: object) -> tuple[float, float]:
    """Its top-1, and the whole command's time."""
    line = [sys.executable, "-m", "benchmarks.peers.timm_fine_tuning", *map(str, arguments)]
    start = time.perf_counter()
    top1, seconds = float(subprocess.check_output(line)), time.perf_counter() - start
    print(f"timm {' '.join(line[3:])}: {seconds:.0f} s, {top1:.1%}", flush=True)
    return top1, seconds


def score_file(folder: Path, data: Path) -> dict[str, Any]:
    scores: dict[str, Any] = run("evaluate", f"--model={folder}/model.tflite", f"--data={data}")
    return scores


def mobilenet(flowers: Path, flags: argparse.Namespace) -> None:
    """Ours and timm take turns. timm's rate is chosen on held-out training photos."""
    rate = flags.timm_rate or max(
        TIMM_RATES, key=lambda rate: timm(flowers / "train", f"--learning_rate={rate}")[0]
    )
    ours, theirs = [], []
    for seed in (f"--seed={seed}" for seed in SEEDS):
        ours.append(fine_tune(flowers, flags.output_dir / f"mobilenet{seed[-1]}", *MOBILENET, seed))
        theirs.append(timm(flowers / "train", flowers / "val", f"--learning_rate={rate}", seed))
    (peer_top1, peer_seconds), seconds = np.transpose(theirs), [own["wall"] for own in ours]
    top1, keras_top1 = (np.mean([own[key]["top1"] for own in ours]) for key in ("tflite", "keras"))
    low, ratio, high = np.sort(peer_seconds / seconds)
    error = score_file(flags.output_dir / "mobilenet0", flowers)["calibration_error"]
    print(
        f"Means: int8 {top1:.1%}, Keras {keras_top1:.1%}, timm {peer_top1.mean():.1%}. Ours is "
        f"{ratio:.2f}× as fast ({low:.2f} to {high:.2f}). Calibration error in int8: {error:.3f}."
    )


def earlier(flowers: Path, flags: argparse.Namespace) -> None:
    """Takes turns with the checkout in --earlier, each at its own default precision."""
    if not flags.earlier:
        return
    line = [sys.executable, "-m", "trainers.train", f"--data={flowers.resolve()}", *MOBILENET]
    line += [f"--output_dir={flags.output_dir.resolve()}/earlier", "--overwrite", "--json"]
    for checkout in (flags.earlier.resolve(), Path.cwd()):
        start, used = time.perf_counter(), cpu_minutes()
        said = subprocess.check_output(line, cwd=checkout, env=os.environ | {"PYTHONPATH": "."})
        print(
            f"{checkout}: {time.perf_counter() - start:.0f} s, {60 * (cpu_minutes() - used):.0f} "
            f"CPU seconds, int8 {json.loads(said)['tflite']['top1']:.1%}."
        )


def unknown(flowers: Path, flags: argparse.Namespace, *network: str) -> None:
    folder = flags.output_dir / ("googlenet" if network else "unknown")
    fine_tune(flowers, folder, *network or MOBILENET, "--unknown=true")
    own, other = (score_file(folder, flowers.parent / n) for n in ("flowers", "imagenet-sample"))
    lost, found = own["unknown"]["known_called_unknown"], other["unknown"]["foreign_called_unknown"]
    print(
        f"The int8 file calls {lost:.1%} of the flowers unknown, and {found:.1%} of other photos. "
        f"Top-1 without that class is {own['unknown']['top1_without']:.1%}, and the calibration "
        f"error {own['calibration_error']:.3f}."
    )


def googlenet(flowers: Path, flags: argparse.Namespace) -> None:
    weights = f"--weights={flowers.parent / 'bvlc_googlenet.caffemodel'}"
    unknown(flowers, flags, "--arch=googlenet", weights)
    if not (other := flags.output_dir / "unknown/model.tflite").exists():
        return
    files = [(flags.output_dir / "googlenet/model.tflite").read_bytes(), other.read_bytes()]
    slow, fast = np.transpose([[own.median_ms for own in latencies(files)] for _ in range(ROUNDS)])
    low, ratio, high = np.percentile(slow / fast, [0, 50, 100])
    print(
        f"On one thread of {cpu_name()}, MobileNetV4's file takes {np.median(fast):.2f} ms and "
        f"GoogLeNet's {np.median(slow):.1f} ms: {ratio:.1f}× ({low:.1f} to {high:.1f})."
    )


def few(flowers: Path, flags: argparse.Namespace) -> None:
    photos = flags.output_dir / "few_photos"
    shutil.copytree(flowers / "val", photos / "val", dirs_exist_ok=True)
    for folder in (flowers / "train").iterdir():
        (photos / "train" / folder.name).mkdir(parents=True, exist_ok=True)
        for photo in sorted(folder.iterdir())[:FEW]:
            shutil.copyfile(photo, photos / photo.relative_to(flowers))
    fine_tune(photos, flags.output_dir / "few", *MOBILENET)


def budget(flowers: Path, flags: argparse.Namespace) -> None:
    metrics = fine_tune(flowers, flags.output_dir / "budget", *MOBILENET, "--max_size_mb=1.5")
    print("It is cut after {last_module}, at {image_size} px.".format(**metrics["settings"]))


def memory(flowers: Path, flags: argparse.Namespace) -> None:
    """With one epoch, since more only repeat it. The larger set has ten crops of each photo."""
    peaks = []
    for copies in (1, 10):
        photos = flags.output_dir / f"photos_times_{copies}"
        shutil.copytree(flowers / "val", photos / "val", dirs_exist_ok=True)
        for photo in (flowers / "train").glob("*/*"):
            (folder := photos / photo.parent.relative_to(flowers)).mkdir(
                parents=True, exist_ok=True
            )
            with Image.open(photo) as image:
                for edge in range(copies):
                    image.crop((edge, 0, *image.size)).save(folder / f"{edge}-{photo.name}")
        line = [sys.executable, "-m", "trainers.train", f"--data={photos}", *MOBILENET]
        line += [f"--output_dir={photos}_run", "--overwrite", "--epochs=1", "--precision=float32"]
        _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, line[0], line), 0)
        if status:
            sys.exit(f"The run on {photos} failed.")
        peaks.append(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
    print(f"Peak memory: {peaks[0]:,.0f} MB at 1,000 photos and {peaks[1]:,.0f} MB at 10,000.")


CASES: dict[str, Callable[[Path, argparse.Namespace], None]] = {
    case.__name__: case for case in (mobilenet, earlier, unknown, googlenet, few, budget, memory)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {[*CASES]}; default: all")
    parser.add_argument("--output_dir", type=Path, default=RUNS)
    parser.add_argument("--earlier", type=Path, help="a checkout of another commit")
    parser.add_argument("--timm_rate", type=float, help="in place of the best of three")
    flags = parser.parse_args()
    if others := set(flags.cases) - set(CASES):
        parser.error(f"unknown cases: {others}")
    for case in flags.cases or CASES:
        CASES[case](reference_data() / "flowers", flags)


if __name__ == "__main__":
    main()
