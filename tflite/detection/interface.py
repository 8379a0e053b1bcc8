"""The outputs of a detector's file, and the tables by which MediaPipe knows them."""

import numpy as np

from tflite import metadata_schema as fbs
from tflite.task_metadata import Interface, features_table, label_file_table, output_table

THIRD_AXIS = fbs.ValueRange(min=np.int32(2), max=np.int32(2))
CORNERS = fbs.BoundingBoxProperties(index=np.array([1, 0, 3, 2], np.uint32), type=fbs.BOUNDARIES)

# The libraries find the outputs by the names in their tables.
OUTPUTS = {
    "boxes": output_table(
        "location",
        "Top, left, bottom and right, as fractions of the photo.",
        content=fbs.Content(
            content_properties_type=fbs.BOUNDING_BOX_PROPERTIES,
            content_properties=CORNERS,
            range=THIRD_AXIS,
        ),
    ),
    "classes": output_table(
        "category",
        "Each box's line in the label file, from 0.",
        content=features_table(range=THIRD_AXIS),
        associated_files=[label_file_table(fbs.TENSOR_VALUE_LABELS)],
    ),
    "scores": output_table(
        "score", "From 0 to 1, best first.", content=features_table(range=THIRD_AXIS)
    ),
    "count": output_table("number of detections", "How many of the boxes are real."),
}
GROUP = fbs.TensorGroup(name="detection_result", tensor_names=["location", "category", "score"])

DETECTOR = Interface(
    "detection", "Object detector", "detector.json", OUTPUTS, output_group=GROUP, main_output=2
)
