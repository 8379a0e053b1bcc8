"""An exported file as C source, for firmware that runs it with TFLite Micro."""

import math
import re
from collections.abc import Mapping
from typing import Any

from tflite.graph import Graph
from tflite.task_metadata import Metadata, read_metadata

BYTES_IN_A_LINE = 16
C_TYPES = {"uint8": "uint8_t", "float32": "float"}
# The resolver's methods that are not simply the operator's words, capitalised.
IRREGULAR_METHODS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}
# Without quotes and backslashes, and without the question marks of trigraphs.
PLAIN = re.compile(r"[\w !#%&'()*+,\-./:;<=>\[\]^{|}~]", re.ASCII)

HEADER = """\
/* Written by nin-keras. To change it, export the model again. */
#ifndef {NAME}_H_
#define {NAME}_H_

#include <stdint.h>

{constants}

typedef {input_type} {name}_input_t;
typedef {output_type} {name}_output_t;

#ifdef __cplusplus
extern "C" {{
#endif

/* The TFLite file, aligned to 16 bytes. */
extern const unsigned char {name}_data[{NAME}_DATA_SIZE];
/* The classes' names, in UTF-8. */
extern const char *const {name}_labels[{NAME}_LABEL_COUNT];

#ifdef __cplusplus
}}

/* Registers the file's operators with a tflite::MicroMutableOpResolver<{NAME}_OPERATOR_COUNT>.
   Returns whether that worked: kTfLiteOk is 0. */
template <typename Resolver>
bool {name}_add_operators(Resolver &resolver) {{
  return {additions};
}}
#endif

#endif
"""
SOURCE = """\
/* Written by nin-keras. To change it, export the model again. */
#include "{name}.h"

#if defined(__GNUC__)
__attribute__((aligned(16)))
#elif defined(__cplusplus)
alignas(16)
#else
_Alignas(16)
#endif
const unsigned char {name}_data[{NAME}_DATA_SIZE] = {{
{data}
}};

const char *const {name}_labels[{NAME}_LABEL_COUNT] = {{
{labels}
}};
"""


def c_name(stem: str) -> str:
    """Returns the name of a file's C sources, which also starts each of their identifiers."""
    name = re.sub(r"[\W_]+", "_", stem, flags=re.ASCII).strip("_").lower()
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def c_sources(content: bytes, name: str, arena_bytes: int | None) -> dict[str, str]:
    """Returns the text of NAME.h and NAME.c, by those names.

    Args:
        name: What `c_name` gives.
        arena_bytes: With None, the firmware must define the arena's size.
    """
    graph, stored = Graph(content), read_metadata(content, name)
    kinds = sorted(set(map(graph.kind, graph.operators)))
    sizes = {"DATA_SIZE": len(content), "LABEL_COUNT": len(stored.labels)}
    groups = {"": sizes | {"OPERATOR_COUNT": len(kinds)}, **_interface(graph, stored)}
    if arena_bytes:
        groups["The bytes of RAM to give the interpreter."] = {"ARENA_SIZE": arena_bytes}
    else:
        groups[f"The arena was not measured. Define {name.upper()}_ARENA_SIZE yourself."] = {}
    starts = range(0, len(content), BYTES_IN_A_LINE)
    rows = (content[start : start + BYTES_IN_A_LINE].hex(" ") for start in starts)
    parts = {
        "name": name,
        "NAME": name.upper(),
        "constants": "\n\n".join(_defines(name, *group) for group in groups.items()),
        "input_type": C_TYPES[graph.dtype(graph.main.inputs[0])],
        "output_type": C_TYPES[graph.dtype(graph.main.outputs[0])],
        "additions": " &&\n         ".join(f"resolver.{_method(kind)}() == 0" for kind in kinds),
        "data": "\n".join(f"  0x{row.replace(' ', ', 0x')}," for row in rows),
        "labels": "\n".join(f"  {_string(label)}," for label in stored.labels.names),
    }
    return {f"{name}.h": HEADER.format(**parts), f"{name}.c": SOURCE.format(**parts)}


def _interface(graph: Graph, stored: Metadata) -> dict[str, dict[str, Any]]:
    """Returns the constants that describe the input and the outputs, under a comment for each."""
    details, image = stored.details, graph.main.inputs[0]
    _, height, width, channels = graph.shape(image)
    shape = {"INPUT_HEIGHT": height, "INPUT_WIDTH": width, "INPUT_CHANNELS": channels}
    pixels = "The input is RGB from 0 to 255, row by row."
    groups = {pixels: shape | _quantization(graph, image, "INPUT")}
    rule = details.get("resize", {"stretch": True})
    fraction = 0.0 if rule.get("stretch") else float(rule["crop_fraction"])
    crop = "The part of a frame's short side that its central crop covers. 0: stretch all of it."
    groups[crop] = {"CROP_FRACTION": fraction}
    for index, tensor in enumerate(graph.main.outputs):
        name = graph.name(tensor).upper()
        place = {f"{name}_INDEX": index, f"{name}_SIZE": math.prod(graph.shape(tensor))}
        meaning = f"Each of the {graph.name(tensor)} stands for (value - ZERO_POINT) * SCALE."
        groups[meaning] = place | _quantization(graph, tensor, name)
    if "min_score" in details:
        groups["The least score of an answer."] = {"MIN_SCORE": float(details["min_score"])}
    for number, grid in enumerate(details.get("anchors", ())):
        cells = f"Grid {number} has an anchor on each cell. Its sides are fractions of the frame."
        groups[cells] = {f"GRID{number}_{key.upper()}": value for key, value in grid.items()}
    return groups


def _quantization(graph: Graph, tensor: int, name: str) -> dict[str, Any]:
    grid, is_float = graph.tensors[tensor].quantization, graph.dtype(tensor) == "float32"
    scale, zero_point = (1, 0) if is_float else (grid.scale[0], grid.zeroPoint[0])
    return {f"{name}_SCALE": float(scale), f"{name}_ZERO_POINT": int(zero_point)}


def _defines(name: str, comment: str, constants: Mapping[str, Any]) -> str:
    lines = [f"/* {comment} */"] if comment else []
    for key, value in constants.items():
        suffix = "f" if isinstance(value, float) else ""
        lines.append(f"#define {name.upper()}_{key} {value!r}{suffix}")
    return "\n".join(lines)


def _method(kind: str) -> str:
    return "Add" + IRREGULAR_METHODS.get(kind, kind.title().replace("_", ""))


def _string(text: str) -> str:
    """Returns a literal in ASCII. An octal escape has three digits, so it swallows no others."""
    characters = map(chr, text.encode(errors="replace"))
    return '"' + "".join(c if PLAIN.match(c) else f"\\{ord(c):03o}" for c in characters) + '"'
