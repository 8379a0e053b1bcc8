"""Describes a detector's second form, which ends before suppression so that GPUs run all of it."""

from typing import Any

import numpy as np
import tensorflow as tf

from nin_keras.detection.networks import DenseDetector, Detector
from nin_keras.detection.networks.dense import anchors
from nin_keras.detection.suppression import USUAL_MIN_SCORE
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from tflite import metadata_schema as fbs
from tflite.detection.anchors import anchors_of, grids_of
from tflite.detection.exporting import DetectorExport, box_table
from tflite.lowering import Function, inference
from tflite.quantization import FULL_INTEGER
from tflite.task_metadata import Interface, label_file_table, output_table

log = get_logger(__name__)

OUTPUTS = {
    "box_deltas": box_table(
        "For each anchor: the centre's shift in y and x, in the anchor's height and width, and the "
        "logarithms of the stretches in height and width."
    ),
    "class_scores": output_table(
        "score",
        "For each anchor, each class's score from 0 to 1.",
        associated_files=[label_file_table(fbs.TENSOR_AXIS_LABELS)],
    ),
}
# Releases that read up to format 2 would take the two outputs for the first of four.
FORMAT = 3


class RawDetectorExport(DetectorExport):
    """A detector whose file gives every anchor's box and scores."""

    # MediaPipe's GPU option takes no quantised input, and a GPU computes in FP16 anyway.
    default_mode = "float16"

    def describe(self, interface: Interface) -> Interface:
        if not isinstance(self.model, DenseDetector):
            raise InputError(
                "This is a two-stage detector from an earlier release, which chooses its regions "
                "midway and so has no `raw_boxes` form, which `quantization=full_integer` needs "
                "too. Drop that option, or train a new detector."
            )
        # For this form MediaPipe applies neither a stored threshold nor a calibration.
        least = USUAL_MIN_SCORE if interface.min_score is None else interface.min_score
        log.info("In MediaPipe, set the score threshold to %g: this form cannot set it.", least)
        grids = grids_of(anchors(self.resize_rule.height, self.resize_rule.width))
        return interface._replace(
            outputs=OUTPUTS,
            output_group=None,
            main_output=1,
            details={"format": FORMAT, "anchors": grids},
            custom_metadata={"DETECTOR_METADATA": _decoding(anchors_of(grids), len(self.labels))},
        )

    def function(self) -> Function:
        maps = inference(self.model, "maps")

        def raw(image: Any) -> tuple[Any, Any]:
            logits, deltas = maps(image)
            # MediaPipe wants y first. Slices run on every GPU, where a gather does not.
            y_first = tf.concat([deltas[..., axis : axis + 1] for axis in (1, 0, 3, 2)], -1)
            return y_first, tf.sigmoid(logits)

        return raw

    def integer_function(self) -> Function:
        return self.function()


def detector_export(model: Detector, quantization: str | None) -> DetectorExport:
    """Returns the usual form for a mode: with suppression, unless it may have no float tensor."""
    return (RawDetectorExport if quantization == FULL_INTEGER else DetectorExport)(model)


def _decoding(fixed: np.ndarray, classes: int) -> bytes:
    """Returns what MediaPipe needs to turn the deltas into boxes."""
    tables = [fbs.FixedAnchor(y_center=y, x_center=x, height=h, width=w) for y, x, h, w in fixed]
    options = fbs.ObjectDetectorOptions(
        min_parser_version="1.0.0",
        ssd_anchors_options=fbs.SsdAnchorsOptions(
            fixed_anchors_schema=fbs.FixedAnchorsSchema(anchors=tables)
        ),
        tensors_decoding_options=fbs.TensorsDecodingOptions(
            num_classes=np.int32(classes),
            num_boxes=np.int32(len(fixed)),
            num_coords=np.int32(4),
            num_values_per_keypoint=np.int32(2),  # or MediaPipe aborts, even with no keypoints
            apply_exponential_on_box_size=True,
            **{f"{axis}_scale": np.float32(1) for axis in "xywh"},
        ),
    )
    return fbs.pack(options, b"V001")
