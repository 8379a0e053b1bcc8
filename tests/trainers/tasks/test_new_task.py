"""A task that predicts one number from a photo: all of it is in this file."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from nin_keras.data import Augmentation, evaluation_batches, training_batches
from nin_keras.data.splits import from_files
from nin_keras.data.targets import Targets
from nin_keras.errors import InputError
from nin_keras.resizing import ResizeRule
from tflite.runtime import load
from tflite.task import ExportTask, Interface, Metric, Scores
from trainers import api
from trainers.engine.task import Task
from trainers.options.recipe import Recipe
from trainers.options.run import RunOptions
from trainers.report.findings import Assessment, Finding
from trainers.report.page import write_page
from trainers.report.result import Result
from trainers.report.text import tflite_lines
from trainers.runs.job import Job, Phase
from trainers.runs.lifecycle import run_job
from trainers.runs.outputs import Outputs
from trainers.runs.plan import Plan, training_inputs
from trainers.tasks.definition import TaskDefinition
from trainers.tasks.table import TASKS

RULE = ResizeRule(8, 8)
ERROR = Metric("error", "mean error", lower_is_better=True)


@keras.saving.register_keras_serializable("tests")
class Meter(keras.Model):
    task = "brightness"


def load_data(folder, validation_fraction, seed):
    """Each photo is named after its number."""
    paths = sorted(Path(folder).glob("*.png"))
    numbers = Targets(np.float32([path.stem for path in paths]))
    return from_files(Path(folder), list(map(str, paths)), numbers, validation_fraction, seed)


def runner(model):
    return load(model) if isinstance(model, Path) else lambda images: model(np.float32(images))


def mean_error(model, split):
    run, batches = runner(model), evaluation_batches(split, RULE, 16)
    return float(np.concatenate([abs(np.ravel(run(x)) - y) for x, y in batches]).mean())


class Regression(Task):
    monitored = ("-error",)

    def __init__(self, model, dataset, recipe):
        self.model, self.dataset, self.recipe = model, dataset, recipe
        self.variables = [variable.value for variable in model.variables]
        self.trainable = [(variable, 1.0) for variable in self.variables]

    def batches(self, start, shard, shards):
        part = {"start": start, "shard": shard, "shards": shards}
        split, size = self.dataset.train, self.recipe.batch_size
        return training_batches(split, RULE, Augmentation(), size, **part)

    def compute_loss(self, batch):
        answers = self.model(tf.cast(batch[0], tf.float32))[:, 0]
        return {"loss": tf.reduce_mean((answers - batch[1]) ** 2)}

    def validate(self):
        return {"error": mean_error(self.model, self.dataset.validation)}


class MeterExport(ExportTask):
    interface = Interface(Meter.task)
    metrics = (ERROR,)

    def score(self, answers, split, labels):
        errors = abs(np.ravel(answers) - split.targets)
        return Scores({"error": float(errors.mean())}, errors)


class MeterJob(Job):
    task = Meter.task

    def load(self):
        options = self.options
        self.dataset = load_data(options.data, options.validation_fraction, options.seed)

    def plan(self, replicas, budget):
        recipe = Recipe(arch="meter", batch_size=4, learning_rate=0.1, **self.options.overrides)
        return Plan(recipe, len(self.dataset.train), training_inputs(self.options, self.dataset))

    def build(self, plan):
        images = keras.Input((8, 8, 3))
        mean = keras.layers.GlobalAveragePooling2D()(keras.layers.Rescaling(1 / 255)(images))
        self.model = Meter(images, keras.layers.Dense(1)(mean))

    def phases(self, plan, cluster):
        yield Phase(Regression(self.model, self.dataset, plan.recipe))

    def outputs(self):
        error = mean_error(self.model, self.dataset.validation)
        findings = Assessment(Finding(error < 0.1, f"Off by {error:.3f}", ""), [], "", None)

        def report(path, title, metrics):
            write_page(path, "page.html", title, metrics, {"error": "Error"}, findings=findings)

        export = self.exporter(MeterExport(self.model))
        return Outputs(self.model, self.dataset.labels, {"error": error}, export, report)

    def summary(self, metrics):
        return tflite_lines(metrics["tflite"], ERROR)


def evaluate(models, dataset):
    error = mean_error(models.opened[0], dataset.validation)
    return Result({"error": error, "images": len(dataset.validation)}, ERROR.text(error))


def predict(models, photos):
    images = np.stack([RULE.apply(photo.read()) for photo in photos])
    numbers = np.ravel(runner(models.opened[0])(images)).tolist()
    return Result(numbers, str(numbers))


ROW = TaskDefinition(
    MeterJob, load_data, evaluate, predict, lambda models: MeterExport(models.only_keras())
)


def test_it_trains_resumes_exports_and_scores(tmp_path, monkeypatch, command):
    monkeypatch.setitem(TASKS, Meter.task, ROW)
    (photos := tmp_path / "photos").mkdir()
    for grey in range(5, 255, 5):
        Image.new("RGB", (12, 9), (grey,) * 3).save(photos / f"{grey / 255:.3f}.png")

    def train(name, **more):
        options = {"data": str(photos), "epochs": 12, "keep_best": True, "precision": "float32"}
        options |= {"output_dir": tmp_path / name, **more}
        return run_job(MeterJob(RunOptions.of("train", options)))

    assert train("run", on_epoch=lambda row: True, export=False).metrics["steps"] == 10
    run, unbroken = train("run"), train("unbroken", export=False)
    assert run.metrics["keras"] == unbroken.metrics["keras"]
    assert run.metrics["keras"]["error"] < 0.01
    assert (run.metrics["tflite"]["quantization"], run.metrics["warnings"]) == ("int8", [])
    assert "mean error" in run.scores[0]
    assert json.loads((run.folder / "run.json").read_text())["task"] == "brightness"
    assert "Off by 0.00" in (run.folder / "report.html").read_text()

    exported = api.export(tmp_path / "exported.tflite", model=run.folder, data=photos)
    for model in (run.model, run.folder / "model.tflite"):
        scores = api.evaluate(photos, model=model)
        assert (scores["images"], scores["skipped_images"]) == (10, 40)
        assert scores["error"] < 0.01
    frame = np.full((30, 40, 3), 102, np.uint8)
    assert api.predict(frame, model=exported.path) == pytest.approx([0.4], abs=0.01)
    printed = command("evaluate", f"--model={run.folder}", f"--data={photos}").stdout
    assert printed.startswith("0.00")
    with pytest.raises(InputError, match="`top` is not for brightness"):
        api.predict(frame, model=run.model, top=2)
