"""The metadata that MediaPipe, ML Kit and the Task Library read from inside a TFLite file."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from nin_keras.labels import Labels
from nin_keras.resizing import ResizeRule, SmoothStretch
from tflite import archive
from tflite import metadata_schema as fbs
from tflite.graph import Graph

EXPORTED_BY = "Exported by nin-keras."


def features_table(**fields: Any) -> fbs.Table:
    return fbs.Content(
        content_properties_type=fbs.FEATURE_PROPERTIES,
        content_properties=fbs.FeatureProperties(),
        **fields,
    )


def output_table(name: str, description: str, **fields: Any) -> fbs.Table:
    fields.setdefault("content", features_table())
    return fbs.TensorMetadata(name=name, description=description, **fields)


def label_file_table(kind: int) -> fbs.Table:
    description = "Class names in UTF-8, one to a line."
    return fbs.AssociatedFile(name=archive.LABEL_FILE, description=description, type=kind)


class Interface(NamedTuple):
    """What a task's files are called, and what they give."""

    task: str
    title: str = "Image model"
    details_file: str = "nin_keras.json"
    """One of `DETAILS_FILES`. The standard tables have no place for class ids or a resize rule."""
    outputs: Mapping[str, fbs.Table] = {"output": output_table("output", "The model's output.")}
    """In order, by the tensors' names. A file may lack the last ones."""
    output_group: fbs.Table | None = None
    main_output: int = 0
    """The one with the scores, which int8 should keep as exact as it can."""
    min_score: float | None = None
    """The threshold that phone libraries, the runtime and the web page apply by default."""
    details: Mapping[str, Any] = {}
    """More keys for `details_file`, with a "format" if an earlier release would misread them."""
    custom_metadata: Mapping[str, bytes] = {}
    """Flatbuffers in MediaPipe's other schemas, by name."""
    files: Mapping[str, str] = {}
    """The text of any other files that `outputs` name."""


class Metadata(NamedTuple):
    """What a file says of itself. One from elsewhere may say nothing."""

    task: str
    labels: Labels
    resize_rule: ResizeRule | type[ResizeRule]
    """Only its kind, if the file stores none."""
    input_range: np.ndarray | None
    """The values for black and for white, in all channels or in each."""
    details: Mapping[str, Any] = {}
    """All of its details file."""


def with_metadata(graph: Graph, interface: Interface, labels: Labels, rule: ResizeRule) -> bytes:
    """Returns the finished file: the graph, its metadata, and a zip of the files named there."""
    subgraph = fbs.SubGraphMetadata(
        input_tensor_metadata=[_image_table(rule)],
        output_tensor_metadata=_output_tables(interface)[: len(graph.main.outputs)],
    )
    version = "1.0.0"
    if interface.output_group:
        version = "1.2.0"
        subgraph |= fbs.SubGraphMetadata(output_tensor_groups=[interface.output_group])
    if named := interface.custom_metadata.items():
        version = "1.5.0"
        custom = [fbs.CustomMetadata(name=name, data=data) for name, data in named]
        subgraph |= fbs.SubGraphMetadata(custom_metadata=custom)
    details_file = fbs.AssociatedFile(
        name=interface.details_file, description="Details for nin-keras.", type=fbs.DESCRIPTIONS
    )
    tables = fbs.ModelMetadata(
        name=interface.title,
        description=f"{EXPORTED_BY} It was verified on {rule.describe()}.",
        subgraph_metadata=[subgraph],
        associated_files=[details_file],
        min_parser_version=version,
    )
    buffer = graph.add_buffer(fbs.pack(tables))
    graph.model.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=buffer)]

    details: dict[str, Any] = {"task": interface.task}
    if rule.stretch:
        details |= {"format": 2, "resize": asdict(rule)}
    elif not isinstance(rule, SmoothStretch):
        details["resize"] = asdict(rule)
        del details["resize"]["stretch"]  # so that releases which know only format 1 open it
    if interface.min_score is not None:
        details["min_score"] = interface.min_score
    details |= interface.details
    if integers := _integer_outputs(graph):
        # Earlier web pages and scripts would take the integers themselves for scores.
        details |= {"format": 4, "integer_outputs": integers}
    content = graph.serialize()
    return archive.with_archive(content, labels, interface.details_file, details, interface.files)


def read_metadata(content: bytes, source: str) -> Metadata:
    """Reads a file's own details, or failing those the standard tables."""
    with archive.explaining_damage(source):
        label_file, input_range = _standard_fields(content)
        if details := archive.read_details(content, source):
            stored = details["labels"]
            labels = Labels(stored["ids"], stored["names"], stored.get("has_unknown", False))
            rule = ResizeRule(**details["resize"]) if "resize" in details else SmoothStretch
            return Metadata(details["task"], labels, rule, input_range, details)
        lines = archive.read_archive(content)[label_file] if label_file else b""
        labels = Labels.from_names(lines.decode("utf-8-sig").splitlines())
        return Metadata(archive.DEFAULT_TASK, labels, ResizeRule, input_range)


def require_archive(content: bytes, source: str) -> None:
    """Refuses a file of ours whose end is lost. It has lost its checksum too."""
    with archive.explaining_damage(source):
        if EXPORTED_BY.encode() in _metadata_buffer(content):
            zipfile.ZipFile(io.BytesIO(content)).close()


def _integer_outputs(graph: Graph) -> dict[str, dict[str, float]]:
    """Returns the scale and zero point of each output that has them, by its name."""
    grids = {graph.name(t): graph.tensors[t].quantization for t in graph.main.outputs}
    return {
        name: {"scale": float(grid.scale[0]), "zero_point": int(grid.zeroPoint[0])}
        for name, grid in grids.items()
        if grid and grid.scale is not None
    }


def _output_tables(interface: Interface) -> list[fbs.Table]:
    tables = list(interface.outputs.values())
    if interface.min_score is not None:
        least = fbs.ScoreThresholdingOptions(global_score_threshold=np.float32(interface.min_score))
        unit = fbs.ProcessUnit(options_type=fbs.SCORE_THRESHOLDING_OPTIONS, options=least)
        scores = interface.main_output
        tables[scores] = fbs.TensorMetadata.extended(tables[scores], process_units=[unit])
    return tables


def _image_table(rule: ResizeRule) -> fbs.Table:
    # The model does its own normalisation.
    unchanged = fbs.NormalizationOptions(mean=0.0, std=1.0)
    return fbs.TensorMetadata(
        name="image",
        description=f"RGB from 0 to 255, {rule.width} wide and {rule.height} high.",
        content=fbs.Content(
            content_properties_type=fbs.IMAGE_PROPERTIES,
            content_properties=fbs.ImageProperties(color_space=fbs.RGB),
        ),
        process_units=[fbs.ProcessUnit(options_type=fbs.NORMALIZATION_OPTIONS, options=unchanged)],
        stats=fbs.Stats(max=255.0, min=0.0),
    )


def _metadata_buffer(content: bytes) -> bytes:
    model = schema.Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == b"TFLITE_METADATA":
            return model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
    return b""


def _standard_fields(content: bytes) -> tuple[str | None, np.ndarray | None]:
    """Returns the name of the first output's label file, and the input's range."""
    label_file, input_range = None, None
    if data := _metadata_buffer(content):
        graph = fbs.ModelMetadata.tables(fbs.root_table(data), "subgraph_metadata")[0]
        output = fbs.SubGraphMetadata.tables(graph, "output_tensor_metadata")[0]
        for file in reversed(fbs.TensorMetadata.tables(output, "associated_files")):
            if fbs.AssociatedFile.enum(file, "type") == fbs.TENSOR_AXIS_LABELS:
                label_file = fbs.AssociatedFile.text(file, "name")
        image = fbs.SubGraphMetadata.tables(graph, "input_tensor_metadata")[0]
        for unit in fbs.TensorMetadata.tables(image, "process_units"):
            if fbs.ProcessUnit.enum(unit, "options_type") == fbs.NORMALIZATION_OPTIONS:
                options = fbs.ProcessUnit.table(unit, "options")
                mean, std = (fbs.NormalizationOptions.floats(options, f) for f in ("mean", "std"))
                input_range = (np.array([[0], [255]]) - mean) / std
    return label_file, input_range
