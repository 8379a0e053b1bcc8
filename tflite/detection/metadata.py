"""The tables by which MediaPipe's ObjectDetector knows a file. See `tflite.task_metadata`."""

import numpy as np

from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule
from tflite.archive import LABEL_FILE
from tflite.graph import Graph
from tflite.task_metadata import (
    DESCRIPTIONS,
    EXPORTED_BY,
    FEATURE_PROPERTIES,
    image_table,
    packaged,
)

OUTPUTS = ("boxes", "classes", "scores", "count")
DETAILS_FILE = "detector.json"

TENSOR_VALUE_LABELS = 3  # AssociatedFileType
BOUNDING_BOX_PROPERTIES = 3  # ContentProperties
BOUNDARIES = 1  # BoundingBoxType. The coordinates' type is by default a ratio.


def with_detector_metadata(graph: Graph, labels: Labels, rule: ResizeRule) -> bytes:
    third_axis = {0: np.int32(2), 1: np.int32(2)}
    plain = {0: FEATURE_PROPERTIES, 1: {}}
    corners = {0: np.array([1, 0, 3, 2], np.uint32), 1: BOUNDARIES}
    # The libraries find the outputs by these names.
    outputs = [
        {
            0: "location",
            1: "Top, left, bottom and right, as fractions of the photo.",
            3: {0: BOUNDING_BOX_PROPERTIES, 1: corners, 2: third_axis},
        },
        {
            0: "category",
            1: "Each box's line in the label file, from 0.",
            3: plain | {2: third_axis},
            6: [{0: LABEL_FILE, 1: "Class names in UTF-8, one to a line.", 2: TENSOR_VALUE_LABELS}],
        },
        {0: "score", 1: "From 0 to 1, best first.", 3: plain | {2: third_axis}},
        {0: "number of detections", 1: "How many of the boxes are real.", 3: plain},
    ]
    group = {0: "detection_result", 1: ["location", "category", "score"]}
    tables = {
        0: "Object detector",
        1: f"{EXPORTED_BY} It takes the whole photo, stretched to the input's shape.",
        3: [{2: [image_table(rule)], 3: outputs, 10: [group]}],
        6: [{0: DETAILS_FILE, 1: "Class ids.", 2: DESCRIPTIONS}],
        7: "1.2.0",  # the oldest parser that knows all these fields
    }
    return packaged(graph, tables, labels, DETAILS_FILE, {})
