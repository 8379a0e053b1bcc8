"""Writes the answers for a video's frames as they come, as JSON or as CSV."""

import json
from collections.abc import Sequence
from typing import Any, BinaryIO

from nin_keras.labels import Labels
from tflite.predictor import Prediction
from trainers.inference.output_file import COLUMNS
from trainers.report.spreadsheet import csv_bytes

HEADER = (*COLUMNS, "left", "top", "width", "height", "frame", "time")


class JsonTable:
    """A list with a frame on each line."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def add(self, frame: int, time: float, found: Sequence[Prediction]) -> None:
        row = {"frame": frame, "time": time, "predictions": list(map(_fields, found))}
        self._file.write(f"{',' if frame else '['}\n{json.dumps(row)}".encode())

    def finish(self) -> None:
        self._file.write(b"\n]\n")


class CsvTable:
    """A row for each answer. A frame with none gets an empty row, so that none goes missing."""

    def __init__(self, file: BinaryIO, video: str, labels: Labels) -> None:
        self._file, self._video = file, video
        # The text that is to come decides whether the header gets a byte order mark.
        file.write(csv_bytes(HEADER, [[video, *labels.names]]).splitlines(keepends=True)[0])

    def add(self, frame: int, time: float, found: Sequence[Prediction]) -> None:
        cells = [[x["label"], x["score"], *x.get("bbox", [""] * 4)] for x in map(_fields, found)]
        rows = ([self._video, *each, frame, time] for each in cells or [[""] * 6])
        self._file.write(csv_bytes(HEADER, rows).partition(b"\n")[2])

    def finish(self) -> None:
        """A table has no ending."""


def _fields(found: Prediction) -> dict[str, Any]:
    fields: dict[str, Any] = {"label": found.label, "score": round(found.score, 5)}
    if found.box:
        left, top, right, bottom = found.box
        fields["bbox"] = [round(value, 2) for value in (left, top, right - left, bottom - top)]
    return fields
