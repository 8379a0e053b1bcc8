"""Reads the arrays in a .caffemodel file, with the protobuf library and no Caffe."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from nin_keras.errors import InputError

# Protobuf's own limit. BVLC's GoogLeNet takes 54 MB.
MOST_BYTES = 2**31 - 1

# The few fields of caffe.proto that hold weights. Protobuf skips the others.
SCHEMA = """
name: "caffe_weights.proto"
message_type { name: "Shape"
  field { name: "dim" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Blob"
  field { name: "num" number: 1 type: TYPE_INT32 }
  field { name: "channels" number: 2 type: TYPE_INT32 }
  field { name: "height" number: 3 type: TYPE_INT32 }
  field { name: "width" number: 4 type: TYPE_INT32 }
  field { name: "data" number: 5 label: LABEL_REPEATED type: TYPE_FLOAT }
  field { name: "shape" number: 7 type_name: "Shape" }
  field { name: "double_data" number: 8 label: LABEL_REPEATED type: TYPE_DOUBLE } }
message_type { name: "Layer"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "blobs" number: 7 label: LABEL_REPEATED type_name: "Blob" } }
message_type { name: "V1Layer"
  field { name: "name" number: 4 type: TYPE_STRING }
  field { name: "blobs" number: 6 label: LABEL_REPEATED type_name: "Blob" } }
message_type { name: "Net"
  field { name: "layers" number: 2 label: LABEL_REPEATED type_name: "V1Layer" }
  field { name: "layer" number: 100 label: LABEL_REPEATED type_name: "Layer" } }
"""


def read_caffemodel(path: Path) -> dict[str, list[np.ndarray]]:
    """Returns the blobs of each layer that has some, in Caffe's layout and the file's order."""
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over 2 GB, which no Caffe model is. Give a .caffemodel file.")
    net = _net_class()()
    try:
        net.ParseFromString(path.read_bytes())
    except message.DecodeError as error:
        # The parser keeps the layers that it read before the fault.
        whole = [layer.name for layer in (*net.layers, *net.layer) if layer.name]
        fault = f"breaks off after the layer '{whole[-1]}'" if whole else "has no whole first layer"
        raise InputError(
            f"{path} {fault}, so it is cut short, damaged or not a Caffe model. Fetch it again."
        ) from error
    return {
        layer.name: [_array(blob, layer.name, path) for blob in layer.blobs]
        for layer in (*net.layers, *net.layer)
        if layer.blobs
    }


def _array(blob: Any, layer: str, path: Path) -> np.ndarray:
    shape = tuple(blob.shape.dim) or (blob.num, blob.channels, blob.height, blob.width)
    values = np.array(blob.data or blob.double_data, np.float32)
    if min(shape) < 0 or values.size != math.prod(shape) or not np.isfinite(values).all():
        raise InputError(
            f"{path} is damaged: the layer '{layer}' should hold {shape} finite numbers. "
            "Fetch it again."
        )
    return values.reshape(shape)


@cache
def _net_class() -> Any:
    # A private pool, so that a real Caffe in the same process is no clash.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Net"))
