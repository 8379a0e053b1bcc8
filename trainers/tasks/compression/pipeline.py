"""A compression run, from the user's options to a full run folder."""

import logging
import shutil
from functools import partial
from typing import Any

import nin_keras
from nin_keras import Classifier
from nin_keras.data import evaluation_batches
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.models.twin import preprocessing
from tflite.converter import Function, inference
from tflite.export_result import ExportResult
from tflite.gate import Findings, write_if_agreed
from trainers.engine.distribute.strategies import connect
from trainers.engine.loop import Loop
from trainers.engine.schedule import Schedule
from trainers.report import write_report
from trainers.runs.folder import RunFolder
from trainers.runs.plan import data_setting
from trainers.runs.results import check_finished_file, describe_data, save_model, write_results
from trainers.tasks.compression.clustering import clustering
from trainers.tasks.compression.distillation import Distillation, distillation_recipe
from trainers.tasks.compression.folding import copy_back, folded_twin
from trainers.tasks.compression.options import CompressionOptions
from trainers.tasks.compression.pruning import pruning
from trainers.tasks.compression.quantization import quantization
from trainers.tasks.compression.source import Source
from trainers.tasks.compression.stage import Selection, Stage
from trainers.tasks.compression.summary import FinishedCompression
from trainers.tasks.compression.table import Table

log = logging.getLogger(__name__)

CALIBRATION_IMAGES = 200


def compress(options: CompressionOptions) -> FinishedCompression:
    """Starts the run in `options.output_dir`, resumes it, or finds that it is already finished."""
    run = _Run(options, Source.open(options))
    run.folder.lock()
    try:
        return FinishedCompression(run.folder.path, run.complete())
    finally:
        run.folder.unlock()


class _Run:
    def __init__(self, options: CompressionOptions, source: Source) -> None:
        self.options = options
        self.source = source
        self.folder = RunFolder(options.output_dir)
        self.model = _copy(source.model)
        """Holds the result of the last stage that Keras 3 can hold."""
        twin, images = folded_twin(self.model), len(source.dataset.train)
        self.selection = Selection.of(twin)
        self.schedule = Schedule(distillation_recipe(options, twin, images), images)
        self.facts: dict[str, Any] = {"seconds": 0.0, "history": []}

    def complete(self) -> dict[str, Any]:
        options, folder = self.options, self.folder
        settings, steps = self._settings(), self.schedule.steps * len(options.stages)
        earlier = None if options.overwrite else folder.earlier_run()
        if earlier:
            folder.require_continuation(earlier, settings, steps)
        if earlier and (metrics := folder.finished(steps)):
            check_finished_file(folder, metrics["tflite"], options.min_agreement)
            log.info("This run is already finished. `overwrite` repeats it.")
            return metrics
        record = {"settings": settings, "steps": steps}
        folder.begin(record, afresh=earlier is None)

        log.info("Scoring the original model, in Keras and in plain int8.")
        table = Table(self.source.model, self.source.dataset, options.seed)
        content = table.add("int8", inference(self.source.model))
        for name in options.stages:
            content = table.add(name, self._train(name))
        metrics = self._write_outputs(content, table, record | self.facts)
        if metrics["tflite"]["passed"]:
            # A finished run cannot be extended, and they are dozens of times the model's size.
            shutil.rmtree(folder.path / "checkpoints")
        return metrics

    def _settings(self) -> dict[str, Any]:
        """What decides the result. Files count by their contents, as their paths may change."""
        options, dataset, recipe = self.options, self.source.dataset, self.schedule.recipe
        return {
            "model": f"sha256:{self.source.digest[:16]}",
            "data": data_setting(dataset),
            "stages": list(options.stages),
            "sparsity": options.sparsity if "prune" in options.stages else None,
            "clusters": options.clusters if "cluster" in options.stages else None,
            "steps_per_stage": self.schedule.steps,
            "batch_size": recipe.batch_size,
            "learning_rate": recipe.learning_rate,
            "seed": options.seed,
        }

    def _train(self, name: str) -> Function:
        """Runs a stage. One that an earlier attempt finished only reads its last checkpoint."""
        options, source, schedule = self.options, self.source, self.schedule
        recipe, position = schedule.recipe, options.stages.index(name)
        log.info(
            f"Stage {position + 1} of {len(options.stages)}, {name}: {schedule.steps:,} steps of "
            f"{recipe.batch_size} images at a rate of {recipe.learning_rate:.3g}."
        )
        stage = self._wrap(name)
        seed = options.seed ^ position  # other crops in each stage
        task = Distillation(stage, self.selection.frozen, source, recipe, seed)
        progress = Loop(
            task,
            schedule,
            connect("one_device"),
            self.folder.path,
            stage=name,
            checkpoint_seconds=options.checkpoint_seconds,
        ).run()

        self.facts["seconds"] += progress.seconds
        before = position * schedule.steps
        self.facts["history"] += [
            row | {"stage": name, "step": before + row["step"]} for row in progress.history
        ]
        if not stage.strip:
            return task.predictor.probabilities
        copy_back(stage.strip(stage.model), self.model)
        return inference(self.model)

    def _wrap(self, name: str) -> Stage:
        options, twin, names = self.options, folded_twin(self.model), self.selection.compressed
        some = self.source.dataset.train.sample(CALIBRATION_IMAGES, options.seed)
        batches = evaluation_batches(some, self.model.resize_rule, options.batch_size)
        normalize = preprocessing(self.model)
        calibration = (normalize(images) for images, _ in batches)
        if name == "prune":
            return pruning(twin, names, options.sparsity, calibration)
        if name == "cluster":
            return clustering(twin, names, options.clusters, calibration)
        return quantization(twin, calibration)

    def _write_outputs(self, content: bytes, table: Table, facts: dict[str, Any]) -> dict[str, Any]:
        options, model, dataset = self.options, self.model, self.source.dataset
        save_model(self.folder, model, model.labels, facts["steps"])
        evaluation = evaluate(KerasPredictor(model), dataset.validation, dataset.labels)
        rows = table.rows()
        exported = self._write_phone_file(content, table, rows[-1]["latency_ms"])
        metrics = facts | {
            "data": describe_data(dataset, options.data, options.validation_fraction),
            "parameters": model.count_params(),
            "keras": evaluation.to_json(),
            "tflite": exported.to_json(),
            "stages": rows,
        }
        report = partial(write_report, model=model, split=dataset.validation, evaluation=evaluation)
        return write_results(self.folder, metrics, report)

    def _write_phone_file(self, content: bytes, table: Table, latency_ms: float) -> ExportResult:
        """Judged against the original: it would agree with a model that compression had ruined."""
        scores = table.verify(content)
        low = (
            f"The compressed file agrees with the original model on only {scores.agreement:.1%} "
            "of the images"
        )
        advice = "Try more `epochs`, a lower `sparsity` or more `clusters`."
        findings = Findings(scores.agreement, low, [], lambda: advice, scores.warnings)
        path, least = self.folder.path / "model.tflite", self.options.min_agreement
        file = write_if_agreed(content, path, "int8", findings, least)
        file["latency_ms"] = latency_ms  # as timed in turns with the other stages
        return ExportResult(**file, verification=scores)


def _copy(model: Classifier) -> Classifier:
    copy = getattr(nin_keras, str(model.builder))(**model.builder_arguments)
    copy.set_weights(model.get_weights())
    return copy
