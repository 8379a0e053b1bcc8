"""How soon a run resumes on a tree of ImageNet's shape, and what its data takes of disk and memory.

NIN_KERAS_DATA=FOLDER python -m benchmarks.imagenet_start --folder=SCRATCH

The files are hard links to copies of imagenet-sample's photos. Checking them all would take hours,
so only the sample is checked and timed. Each link then gets its photo's entry in the cache, with
hashes of its own, so that none counts as a copy.
"""

import argparse
import hashlib
import itertools
import multiprocessing
import os
import runpy
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.commands import reference_data
from benchmarks.data_memory import peak_megabytes

FILES = {"train": 1_281_167, "val": 50_000}
NODES = 4


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def build(folder: Path, fraction: float) -> None:
    from nin_keras.data.images.cache import open_cache, stamp_of
    from nin_keras.data.images.index import ENTRY_BYTES, index_files
    from nin_keras.imagenet import imagenet_labels

    sample = Path(shutil.copytree(reference_data() / "imagenet-sample/val", folder / "sample"))
    photos, started = sorted(map(str, sample.glob("*/*"))), time.process_time()
    index_files(sample, photos)
    hours = (time.process_time() - started) / len(photos) * sum(FILES.values()) / 3600
    with open_cache(sample) as cache:
        entries = cache.recall({photo: stamp_of(Path(photo).stat()) for photo in photos})
    copied = sum(each[0].copy_length for each in entries.values()) / len(photos)
    print(f"The first check would take {hours:.1f} core-hours, and copy {copied:.0f} B a photo.")

    links, ids = dict[str, str](), imagenet_labels().ids
    for split, count in FILES.items():
        for wnid in ids:
            (folder / "tree" / split / wnid).mkdir(parents=True)
        for number in range(round(count * fraction)):
            wnid = ids[number % len(ids)]
            link = f"{folder}/tree/{split}/{wnid}/{wnid}_{number}.JPEG"
            links[link] = photos[len(links) % len(photos)]
            os.link(links[link], link)
    # Only now, since each link changes its photo's stamp.
    stamps = {photo: stamp_of(Path(photo).stat()) for photo in photos}
    with open_cache(folder / "tree") as cache:
        for link, photo in sorted(links.items()):
            own = hashlib.sha256(link.encode()).digest()
            digest, pixels = own[:16].hex(), int.from_bytes(own[16:24])
            entry = entries[photo][0]._replace(digest=digest, pixel_hash=pixels)
            cache.remember(link, stamps[photo], [entry])
    taken = size_of(cache.folder) / len(links)
    print(f"The index takes {taken:.0f} B a photo, and the check for room asks for {ENTRY_BYTES}.")


def run_to_a_step(folder: Path, started: float) -> None:
    """Runs the command, which is told to save and stop as its first step begins."""
    from trainers.engine.executor import SynchronousExecutor
    from trainers.tasks import table  # noqa: F401 (so that it counts as imported)

    imported, advance = peak_megabytes(), SynchronousExecutor.advance

    def timed(executor: Any, steps: range, feed: Any, stop: Any, deadline: float) -> Any:
        first, seconds, memory = next(feed), time.time() - started, peak_megabytes() - imported
        print(f"Step {steps[0] + 1} begins after {seconds:.0f} s. The peak grew by {memory} MB.")
        stop.set()
        return advance(executor, steps, itertools.chain([first], feed), stop, deadline)

    # The batch is small only because a CPU makes the step.
    sys.argv[1:] = [f"--data={folder}/tree", f"--output_dir={folder}/run", "--batch_size=8"]
    sys.argv.append("--strategy=mirrored")
    with mock.patch.object(SynchronousExecutor, "advance", timed), suppress(SystemExit):
        runpy.run_module("trainers.imagenet", run_name="__main__")


def read_batches(folder: Path) -> None:
    """Does the command's work on the data alone. It could wait only for a lock."""
    import filelock

    from nin_keras.data import Augmentation, load_dataset, training_batches
    from nin_keras.resizing import ResizeRule

    imported, started, acquire = peak_megabytes(), time.time(), filelock.BaseFileLock.acquire
    with mock.patch.object(
        filelock.BaseFileLock, "acquire", autospec=True, side_effect=acquire
    ) as locks:
        data, augmentation = load_dataset(folder / "tree"), Augmentation("area", photometric=1.0)
        batches = training_batches(data.train, ResizeRule(224, 224), augmentation, 256, uint8=True)
        for _ in itertools.islice(batches, 4):  # `take` would end the stream, and so the queues
            time.sleep(1)  # as for a step, during which the queues fill
    print(
        f"One of {NODES} has read 4 batches after {time.time() - started:.0f} s, and took "
        f"{locks.call_count} locks. The peak grew by {peak_megabytes() - imported} MB."
    )


def in_a_process(function: Callable[..., None], *arguments: Any, copies: int = 1) -> None:
    context = multiprocessing.get_context("spawn")
    processes = [context.Process(target=function, args=arguments) for _ in range(copies)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="for the tree and its cache")
    parser.add_argument("--fraction", type=float, default=1, help="of ImageNet's files")
    flags = parser.parse_args()
    folder = flags.folder.resolve()
    os.environ["NIN_KERAS_CACHE"] = str(folder / "cache")
    # As the command does, which comes too late here.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if not folder.exists():
        in_a_process(build, folder, flags.fraction)
        in_a_process(run_to_a_step, folder, time.time())
    in_a_process(run_to_a_step, folder, time.time())
    in_a_process(read_batches, folder, copies=NODES)


if __name__ == "__main__":
    main()
