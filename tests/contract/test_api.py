"""Holds the public surface that docs/api.md promises."""

import importlib
import inspect
import re
from pathlib import Path

import pytest
from PIL import Image

from nin_keras.data.wording import LeftOut
from nin_keras.models.costs import CostTable, LayerCost
from tflite.layer_errors import LayerError
from tflite.task import Metric
from tflite.verification import Verification, score_keys
from trainers.cli.parser import Parser
from trainers.cli.table import COMMANDS
from trainers.runs.lifecycle import RunResult

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
# What these hold depends on the weights.
VARYING = ("warnings", "worst_layers", "outside_xnnpack", "cpu_operators")


def table(header):
    """Each row's first name, the names in its second cell, and whether it is marked as a result."""
    rows = PAGE[PAGE.index(f"| {header} |") :].split("\n\n")[0].splitlines()[2:]
    cells = [row.split("|")[1:3] for row in rows]
    return [(a.split("`")[1], re.findall("`(.+?)`", b), "*result*" in a) for a, b in cells]


def parameters(function):
    signature = inspect.signature(function)
    public = [own for name, own in signature.parameters.items() if not name.startswith("_")]
    bare = [own.replace(annotation=own.empty) for own in public]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def has_attribute(cls, name):
    return (
        hasattr(cls, name)
        or name in inspect.get_annotations(cls)
        or re.search(rf"self\.{name}\b[^=\n]*= ", inspect.getsource(cls))
    )


def keys(document, path=""):
    if not document or path.endswith(VARYING) or not isinstance(document, list | dict):
        return {path.removeprefix(".")}
    if isinstance(document, list):
        return {key for item in document for key in keys(item, f"{path}[]")}
    return {key for name, value in document.items() for key in keys(value, f"{path}.{name}")}


def test_signatures(snapshot):
    members = {name: (own, result) for name, own, result in table("Class")}
    lines = []
    for module, names, _ in table("Module"):
        for name in names:
            value = getattr(importlib.import_module(module), name)
            own, result = members.pop(name, ([], False))
            if inspect.isfunction(value):
                lines.append(f"{module}.{name}{parameters(value)}")
            else:
                built = not result and name not in ("InputError", "Predictor")
                lines.append(f"{module}.{name}{parameters(value.__init__) if built else ''}")
            for member in own:
                assert has_attribute(value, member), f"{name}.{member}"
                method = getattr(value, member, None)
                lines.append(f"    {member}{parameters(method) if callable(method) else ''}")
    assert not members
    scores = score_keys([Metric("top1", ""), Metric("top5", "")])
    verification = Verification([], {run + each.key: 1 for run, each in scores}, None, (), False)
    values = [CostTable, LayerCost, LeftOut, verification, LayerError, RunResult]
    for cls, (name, own, _) in zip(values, table("Value"), strict=True):
        assert all(has_attribute(cls, member) for member in own), name
        lines += [name, *(f"    {member}" for member in own)]
    snapshot("signatures", lines)


@pytest.mark.parametrize("package", ["", ".layers", ".models", ".data", ".evaluation"])
def test_packages_export_nothing_that_the_page_leaves_out(package):
    listed = {name for _, names, _ in table("Module") for name in names}
    exported = importlib.import_module(f"nin_keras{package}").__all__
    assert set(exported) - listed <= {"layers", "models"}


def test_flags(snapshot):
    lines = []
    for name in COMMANDS:
        for action in Parser(name)._actions:
            facts = {key: getattr(action, key) for key in ("required", "nargs", "default")}
            facts["choices"] = action.choices and ",".join(map(str, action.choices))
            shown = [f"{key}={value}" for key, value in facts.items() if value not in (None, False)]
            if action.dest not in ("help", "version"):
                lines.append(" ".join([name, *(action.option_strings or [action.dest]), *shown]))
    snapshot("flags", sorted(lines))


def test_json_keys(snapshot, command, stored_run, tmp_path):
    keras_model, phone_model = (f"--model={stored_run}/model.{end}" for end in ("keras", "tflite"))
    photo, data = tmp_path / "photo.png", "--data=sample"
    Image.new("RGB", (30, 40)).save(photo)
    short = [data, "--max_steps=1", "--batch_size=4"]
    commands = {
        "train": [*short, "--width=0.1", f"--output_dir={tmp_path / 'trained'}"],
        "evaluate": [phone_model, data],
        "predict": [keras_model, f"--maps={tmp_path}", photo],
        "export": [keras_model, data, f"--output={tmp_path / 'model.tflite'}"],
        "benchmark": [phone_model, "--threads=1", "--seconds=0.01"],
        "compress": [*short, keras_model, "--stages=prune", f"--output_dir={tmp_path / 'pruned'}"],
    }
    commands["compress"].append("--min_agreement=0")  # one step is too few to recover from pruning
    documents = {name: command(name, *flags, "--json").json for name, flags in commands.items()}
    stored = Path(__file__).with_name("stored")
    detector, shapes = f"--model={stored}/v1-detector/model.tflite", f"--data={stored}/shapes"
    tiny = ["--width=0.1", "--last_module=3a", "--image_size=32", "--max_steps=1"]
    for name, flags in {
        "train": [shapes, *tiny, f"--output_dir={tmp_path / 'detector'}"],
        "evaluate": [detector, shapes],
        "predict": [detector, photo, "--min_score=0", f"--output_dir={tmp_path}"],
        "export": [
            f"--model={stored}/v1-detector/model.keras",
            shapes,
            f"--output={tmp_path / 'detector.tflite'}",
        ],
    }.items():
        documents[f"detector {name}"] = command("detector", name, *flags, "--json").json
    snapshot("json_keys", sorted(keys(documents)))
