"""The few tables of TFLite's metadata that are needed, with their fields by name.

Google's writers do not run beside this TensorFlow. The names and numbers are those of
`metadata_schema.fbs` and `object_detector_metadata_schema.fbs` in google-ai-edge/mediapipe.
"""

from typing import Any

import flatbuffers
import numpy as np
from flatbuffers.number_types import Float32Flags, Int8Flags

DESCRIPTIONS, TENSOR_AXIS_LABELS, TENSOR_VALUE_LABELS = 1, 2, 3  # AssociatedFileType
TENSOR_AXIS_SCORE_CALIBRATION = 4
FEATURE_PROPERTIES, IMAGE_PROPERTIES, BOUNDING_BOX_PROPERTIES = 1, 2, 3  # ContentProperties
# ProcessUnitOptions
NORMALIZATION_OPTIONS, SCORE_CALIBRATION_OPTIONS, SCORE_THRESHOLDING_OPTIONS = 1, 2, 3
INVERSE_LOGISTIC = 2  # ScoreTransformationType
RGB = 1  # ColorSpaceType
BOUNDARIES = 1  # BoundingBoxType. The coordinates' type is by default a ratio.

Table = dict[int, Any]
"""By field number: text, bytes, a table, a list, an array, a NumPy scalar or a one-byte enum."""

SCALAR_SLOTS = {
    int: flatbuffers.Builder.PrependUint8Slot,
    np.int32: flatbuffers.Builder.PrependInt32Slot,
    np.float32: flatbuffers.Builder.PrependFloat32Slot,
    bool: flatbuffers.Builder.PrependBoolSlot,
}


class TableType:
    """Called with fields, it makes a table to `pack`. Its methods read a packed one."""

    def __init__(self, **numbers: int) -> None:
        self._numbers = numbers

    def __call__(self, **fields: Any) -> Table:
        return {self._numbers[name]: value for name, value in fields.items()}

    def extended(self, table: Table, **fields: list[Any]) -> Table:
        """Returns a copy of an unpacked table, with more items in some of its lists."""
        return table | {n: [*table.get(n, ()), *items] for n, items in self(**fields).items()}

    def enum(self, table: Any, field: str) -> int:
        return table.GetSlot(self._slot(field), 0, Int8Flags)

    def text(self, table: Any, field: str) -> str:
        return table.String(table.Pos + table.Offset(self._slot(field))).decode()

    def floats(self, table: Any, field: str) -> np.ndarray:
        return table.GetVectorAsNumpy(Float32Flags, table.Offset(self._slot(field)))

    def table(self, table: Any, field: str) -> Any:
        return _follow(table, table.Pos + table.Offset(self._slot(field)))

    def tables(self, table: Any, field: str) -> list[Any]:
        offset = table.Offset(self._slot(field))
        count = table.VectorLen(offset) if offset else 0
        return [_follow(table, table.Vector(offset) + 4 * index) for index in range(count)]

    def _slot(self, field: str) -> int:
        return 4 + 2 * self._numbers[field]


ModelMetadata = TableType(
    name=0, description=1, subgraph_metadata=3, associated_files=6, min_parser_version=7
)
SubGraphMetadata = TableType(
    input_tensor_metadata=2, output_tensor_metadata=3, output_tensor_groups=8, custom_metadata=9
)
TensorMetadata = TableType(
    name=0, description=1, content=3, process_units=4, stats=5, associated_files=6
)
TensorGroup = TableType(name=0, tensor_names=1)
AssociatedFile = TableType(name=0, description=1, type=2)
Content = TableType(content_properties_type=0, content_properties=1, range=2)
FeatureProperties = TableType()
ImageProperties = TableType(color_space=0)
BoundingBoxProperties = TableType(index=0, type=1)
ValueRange = TableType(min=0, max=1)
ProcessUnit = TableType(options_type=0, options=1)
NormalizationOptions = TableType(mean=0, std=1)
ScoreCalibrationOptions = TableType(score_transformation=0, default_score=1)
ScoreThresholdingOptions = TableType(global_score_threshold=0)
Stats = TableType(max=0, min=1)
CustomMetadata = TableType(name=0, data=1)

ObjectDetectorOptions = TableType(
    min_parser_version=0, ssd_anchors_options=1, tensors_decoding_options=2
)
SsdAnchorsOptions = TableType(fixed_anchors_schema=0)
FixedAnchorsSchema = TableType(anchors=0)
FixedAnchor = TableType(x_center=0, y_center=1, width=2, height=3)
TensorsDecodingOptions = TableType(
    num_classes=0,
    num_boxes=1,
    num_coords=2,
    num_values_per_keypoint=5,
    x_scale=6,
    y_scale=7,
    w_scale=8,
    h_scale=9,
    apply_exponential_on_box_size=10,
)


def pack(root: Table, identifier: bytes = b"M001") -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(_pack(builder, root), file_identifier=identifier)
    return bytes(builder.Output())


def root_table(data: bytes) -> Any:
    return flatbuffers.table.Table(data, int.from_bytes(data[:4], "little"))


def _follow(table: Any, position: int) -> Any:
    return flatbuffers.table.Table(table.Bytes, table.Indirect(position))


def _pack(builder: flatbuffers.Builder, value: Any) -> int:
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        builder.Prep(16, len(value))  # since it is a flatbuffer, which is read in place
        return builder.CreateByteVector(value)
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
    offsets = {k: _pack(builder, v) for k, v in value.items() if type(v) not in SCALAR_SLOTS}
    builder.StartObject(max(value, default=-1) + 1)
    for field, item in value.items():
        if field in offsets:
            builder.PrependUOffsetTRelativeSlot(field, offsets[field], 0)
        else:
            SCALAR_SLOTS[type(item)](builder, field, np.asarray(item).item(), 0)
    return builder.EndObject()
