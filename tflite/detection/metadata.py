"""The tables by which MediaPipe's ObjectDetector knows a file. See `tflite.task_metadata`."""

import numpy as np

from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from tflite import metadata_schema as fbs
from tflite.graph import Graph
from tflite.task_metadata import (
    EXPORTED_BY,
    features_table,
    image_table,
    label_file_table,
    packaged,
)

OUTPUTS = ("boxes", "classes", "scores", "count")
DETAILS_FILE = "detector.json"


def with_detector_metadata(graph: Graph, labels: Labels, rule: ResizeRule) -> bytes:
    third_axis = fbs.ValueRange(min=np.int32(2), max=np.int32(2))
    corners = fbs.BoundingBoxProperties(
        index=np.array([1, 0, 3, 2], np.uint32), type=fbs.BOUNDARIES
    )
    # The libraries find the outputs by these names.
    outputs = [
        fbs.TensorMetadata(
            name="location",
            description="Top, left, bottom and right, as fractions of the photo.",
            content=fbs.Content(
                content_properties_type=fbs.BOUNDING_BOX_PROPERTIES,
                content_properties=corners,
                range=third_axis,
            ),
        ),
        fbs.TensorMetadata(
            name="category",
            description="Each box's line in the label file, from 0.",
            content=features_table(range=third_axis),
            associated_files=[label_file_table(fbs.TENSOR_VALUE_LABELS)],
        ),
        fbs.TensorMetadata(
            name="score",
            description="From 0 to 1, best first.",
            content=features_table(range=third_axis),
        ),
        fbs.TensorMetadata(
            name="number of detections",
            description="How many of the boxes are real.",
            content=features_table(),
        ),
    ]
    group = fbs.TensorGroup(name="detection_result", tensor_names=["location", "category", "score"])
    subgraph = fbs.SubGraphMetadata(
        input_tensor_metadata=[image_table(rule)],
        output_tensor_metadata=outputs,
        output_tensor_groups=[group],
    )
    details = fbs.AssociatedFile(name=DETAILS_FILE, description="Class ids.", type=fbs.DESCRIPTIONS)
    tables = fbs.ModelMetadata(
        name="Object detector",
        description=f"{EXPORTED_BY} It takes the whole photo, stretched to the input's shape.",
        subgraph_metadata=[subgraph],
        associated_files=[details],
        min_parser_version="1.2.0",
    )
    return packaged(graph, tables, labels, DETAILS_FILE, {"task": "detection"})
