"""Runs a model on each frame of videos, and writes its answers and an annotated copy."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nin_keras import own_files
from nin_keras.detection import libraries
from nin_keras.detection.drawing import Mark, colour_of, draw_boxes, draw_captions
from nin_keras.errors import InputError
from nin_keras.files import check_writable, required
from nin_keras.labels import Labels
from nin_keras.logs import get_logger
from nin_keras.progress import progress
from tflite.predictor import Prediction
from trainers.inference.frame_table import CsvTable, JsonTable
from trainers.inference.output_file import check_output, distinct_stems
from trainers.inference.photos import Photo
from trainers.inference.video_file import VIDEO_SUFFIXES, Frame, frame_writer, read_frames
from trainers.report.result import USER_MISTAKE, Result

log = get_logger(__name__)

LONG_SIDE = 1920
CLASSES_LISTED = 8


class FrameModel(NamedTuple):
    """A model of any task, ready for a video."""

    labels: Labels
    predict: Callable[[Iterable[np.ndarray]], Iterable[list[Prediction]]]
    """Gives each frame's answers, best first, and reads only a few frames ahead."""
    usual_folder: Path
    counted: int | None = None
    """How many of a frame's answers count as found, if the rest are only runners-up."""


def list_videos(images: Sequence[Any]) -> list[Path]:
    """Returns what `predict` was given if that is videos, and nothing if it is photos."""
    files = (each for each in images if isinstance(each, Path) and not each.is_dir())
    videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    for video in videos:
        if not video.is_file():
            raise InputError(f"{video} does not exist, or is not a file. Name a video's file.")
    if 0 < len(videos) < len(images):
        raise InputError(f"{videos[0]} is a video. Give videos and photos in separate commands.")
    return videos


def annotate_videos(
    videos: Sequence[Path], model: FrameModel, output_dir: Path | None, output: Path | None
) -> Result:
    """A video that cannot be read is listed under "errors", and costs no others."""
    libraries.pyav()
    libraries.require_extra()
    if output and len(videos) > 1:
        raise InputError("`output` holds one video's answers. Drop it, or give one video.")
    folder = output_dir or model.usual_folder
    check_writable("output_dir", folder, folder)
    stems = distinct_stems([Photo(str(video), video) for video in videos])
    copies = [folder / f"{stem}-annotated.mp4" for stem in stems]
    tables = [output or folder / f"{stem}-frames.json" for stem in stems]
    if clashes := {path.resolve() for path in copies} & {path.resolve() for path in videos}:
        raise InputError(f"A copy would replace {min(clashes)}. Choose another `output_dir`.")

    def check(paths: Iterable[Path]) -> None:
        for path in paths:
            check_output(path, "output" if path == output else "output_dir")

    check([*copies, *tables])
    done, errors = [], []
    for video, copy, table in zip(videos, copies, tables, strict=True):
        try:
            with required(video), own_files.writing(copy) as film, own_files.writing(table) as rows:
                facts = _annotate(video, model, film, rows)
                check([copy, table])  # again, since one may have been edited during the work
        except InputError as error:
            errors.append(str(error))
        else:
            done.append({"path": str(video), **facts, "copy": str(copy), "output": str(table)})
    if not done:
        raise InputError("\n".join(errors))
    for message in errors:
        log.error(message)
    text = "\n".join(map(_summary, done))
    return Result({"videos": done, "errors": errors}, text, USER_MISTAKE if errors else 0)


def _annotate(video: Path, model: FrameModel, copy: Path, output: Path) -> dict[str, Any]:
    waiting: deque[Frame] = deque()
    counts: Counter[str] = Counter()

    def pixels(frames: Iterable[Frame]) -> Iterator[np.ndarray]:
        for frame in progress(frames, video.name, unit=" frames"):
            waiting.append(frame)
            yield frame.pixels

    with (
        closing(read_frames(video)) as frames,
        frame_writer(copy) as add,
        output.open("wb") as file,
    ):
        is_csv = output.suffix.lower() == ".csv"
        table = CsvTable(file, str(video), model.labels) if is_csv else JsonTable(file)
        for number, found in enumerate(model.predict(pixels(frames))):
            frame = waiting.popleft()
            table.add(number, round(float(frame.start), 6), found)
            add(frame._replace(pixels=_drawn(frame.pixels, found)))
            counts.update({each.label for each in found[: model.counted]})
        table.finish()
    height, width, _ = frame.pixels.shape
    return {
        "width": width,
        "height": height,
        "frames": number + 1,
        "seconds": round(float(frame.start + frame.duration), 6),
        "frames_by_class": dict(sorted(counts.items(), key=lambda row: (-row[1], row[0]))),
    }


def _drawn(pixels: np.ndarray, found: Sequence[Prediction]) -> np.ndarray:
    size = pixels.shape[1::-1] * 2
    texts = [(f"{each.label} {each.score:.0%}", colour_of(each.class_index)) for each in found]
    marks = [
        Mark(np.divide(x.box, size), *text) for x, text in zip(found, texts, strict=True) if x.box
    ]
    picture = draw_boxes(pixels, reversed(marks), LONG_SIDE)
    if not marks:
        draw_captions(picture, texts)
    return np.asarray(picture)


def _summary(video: dict[str, Any]) -> str:
    counts = list(video["frames_by_class"].items())[:CLASSES_LISTED]
    found = ", ".join(f"{name} in {count:,}" for name, count in counts) or "nothing"
    return (
        f"{video['path']}: {video['frames']:,} frames, {found}  ->  "
        f"{video['copy']}, {video['output']}"
    )
