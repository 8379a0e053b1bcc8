"""The metadata that MediaPipe, ML Kit and the Task Library read from inside a TFLite file.

Google's writers do not run beside this TensorFlow, so the few tables that are needed are
built here. Field numbers are those of `metadata_schema.fbs` in tensorflow/tflite-support.
"""

import io
import zipfile
from dataclasses import asdict, dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers.number_types import Float32Flags, Int8Flags

from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from tflite.archive import LABEL_FILE, explaining_damage, read_details, with_archive
from tflite.graph import Graph

__all__ = ["Metadata", "read_metadata", "with_metadata"]

# The standard tables have no place for class ids or a resize rule.
DETAILS_FILE = "classifier.json"
EXPORTED_BY = "Exported by nin-keras."

DESCRIPTIONS, TENSOR_AXIS_LABELS = 1, 2  # AssociatedFileType
FEATURE_PROPERTIES, IMAGE_PROPERTIES = 1, 2  # ContentProperties
NORMALIZATION_OPTIONS = 1  # ProcessUnitOptions
RGB = 1  # ColorSpaceType

Table = dict[int, Any]
"""By field number: text, a one-byte enum, an int32, a table, a list, or a vector of numbers."""
Normalization = tuple[np.ndarray, np.ndarray]
"""The mean to subtract from float pixels, and the deviation to divide by."""


@dataclass(frozen=True)
class Metadata:
    """A file from elsewhere may lack any of these."""

    labels: Labels | None = None
    resize_rule: ResizeRule | None = None
    normalization: Normalization | None = None


def with_metadata(graph: Graph, labels: Labels, rule: ResizeRule) -> bytes:
    """A classifier's finished file."""
    tables = _classifier_table(rule, class_maps=len(graph.main.outputs) > 1)
    return packaged(graph, tables, labels, DETAILS_FILE, {"resize": asdict(rule)})


def packaged(
    graph: Graph, tables: Table, labels: Labels, details_file: str, details: dict[str, Any]
) -> bytes:
    """The graph, its metadata, and a zip of the files that this names."""
    builder = flatbuffers.Builder()
    builder.Finish(_pack(builder, tables), file_identifier=b"M001")
    buffer = graph.add_buffer(builder.Output())
    graph.model.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=buffer)]

    return with_archive(graph.serialize(), labels, details_file, details)


def read_metadata(content: bytes, source: str) -> Metadata:
    """Of a classifier."""
    with explaining_damage(source):
        label_file, normalization = _standard_fields(content)
        if label_file is None:
            return Metadata(normalization=normalization)
        if details := read_details(content, source, DETAILS_FILE):
            return Metadata(details["labels"], ResizeRule(**details["resize"]), normalization)
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = archive.read(label_file).decode("utf-8-sig").splitlines()
        return Metadata(Labels.from_names(names), None, normalization)


def require_archive(content: bytes, source: str) -> None:
    """A file of ours whose end is lost has lost its checksum too, and must not pass for older."""
    with explaining_damage(source):
        if EXPORTED_BY.encode() in _metadata_buffer(content):
            zipfile.ZipFile(io.BytesIO(content)).close()


def image_table(rule: ResizeRule) -> Table:
    return {
        0: "image",
        1: f"RGB from 0 to 255, {rule.width} wide and {rule.height} high.",
        3: {0: IMAGE_PROPERTIES, 1: {0: RGB}},
        # Mean 0 and deviation 1: the model does its own normalisation.
        4: [{0: NORMALIZATION_OPTIONS, 1: {0: 0.0, 1: 1.0}}],
        5: {0: 255.0, 1: 0.0},
    }


def _classifier_table(rule: ResizeRule, class_maps: bool) -> Table:
    probabilities = {
        0: "probabilities",
        1: "The probability of each class.",
        3: {0: FEATURE_PROPERTIES, 1: {}},
        5: {0: 1.0, 1: 0.0},
        6: [{0: LABEL_FILE, 1: "Class names in UTF-8, one to a line.", 2: TENSOR_AXIS_LABELS}],
    }
    maps = {
        0: "class_maps",
        1: "A map for each class, whose mean is that class's logit.",
        3: {0: FEATURE_PROPERTIES, 1: {}},
    }
    return {
        0: "Image classifier",
        1: f"{EXPORTED_BY} It was verified on the centre of each photo, cut to the input's "
        f"shape and spanning {rule.crop_fraction:.1%} of the tighter side.",
        3: [{2: [image_table(rule)], 3: [probabilities, maps] if class_maps else [probabilities]}],
        6: [{0: DETAILS_FILE, 1: "Class ids and the resize rule.", 2: DESCRIPTIONS}],
        7: "1.0.0",  # the oldest parser that knows all these fields
    }


def _pack(builder: flatbuffers.Builder, value: Any) -> int:
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, float):
        return builder.CreateNumpyVector(np.array([value], np.float32))
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_pack(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {k: _pack(builder, v) for k, v in value.items() if not isinstance(v, int | np.int32)}
    builder.StartObject(max(value, default=-1) + 1)
    for field, item in value.items():
        if field in offsets:
            builder.PrependUOffsetTRelativeSlot(field, offsets[field], 0)
        elif isinstance(item, np.int32):
            builder.PrependInt32Slot(field, int(item), 0)
        else:
            builder.PrependUint8Slot(field, item, 0)
    return builder.EndObject()


def _metadata_buffer(content: bytes) -> bytes:
    model = schema.Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == b"TFLITE_METADATA":
            return model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
    return b""


def _standard_fields(content: bytes) -> tuple[str | None, Normalization | None]:
    """The name of the first output's label file, and how the input is to be normalised."""
    label_file, normalization = None, None
    if data := _metadata_buffer(content):
        graph = _tables(flatbuffers.table.Table(data, int.from_bytes(data[:4], "little")), 3)[0]
        for file in reversed(_tables(_tables(graph, 3)[0], 6)):
            if file.GetSlot(_slot(2), 0, Int8Flags) == TENSOR_AXIS_LABELS:
                label_file = file.String(file.Pos + file.Offset(_slot(0))).decode()
        for unit in _tables(_tables(graph, 2)[0], 4):
            if unit.GetSlot(_slot(0), 0, Int8Flags) == NORMALIZATION_OPTIONS:
                position = unit.Indirect(unit.Pos + unit.Offset(_slot(1)))
                options = flatbuffers.table.Table(data, position)
                normalization = _floats(options, 0), _floats(options, 1)
    return label_file, normalization


def _floats(table: Any, field: int) -> np.ndarray:
    return table.GetVectorAsNumpy(Float32Flags, table.Offset(_slot(field)))


def _tables(table: Any, field: int) -> list[Any]:
    offset = table.Offset(_slot(field))
    return [
        flatbuffers.table.Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index))
        for index in range(table.VectorLen(offset) if offset else 0)
    ]


def _slot(field: int) -> int:
    return 4 + 2 * field
