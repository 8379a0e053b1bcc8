"""Compression, as a job for the lifecycle. Each stage is a phase."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from nin_keras import Classifier
from nin_keras.data import evaluation_batches
from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.logs import get_logger
from nin_keras.models.build import rebuilt
from nin_keras.models.description import CLASSIFICATION
from nin_keras.models.parts import preprocessing
from nin_keras.models.unknown import unknown_layer
from tflite.lowering import inference
from tflite.task import ExportTask
from trainers.engine.distribute.cluster import Cluster
from trainers.options.compression import CompressionRecipe
from trainers.options.run import RunOptions
from trainers.runs.job import Job, Phase
from trainers.runs.outputs import Outputs
from trainers.runs.plan import Plan, data_setting, file_setting
from trainers.tasks.classification.feeds import LiveFeed
from trainers.tasks.classification.report.page import write_report
from trainers.tasks.compression.balancing import balance_channels
from trainers.tasks.compression.clustering import clustering
from trainers.tasks.compression.distillation import Distillation, distillation_recipe, layer_rates
from trainers.tasks.compression.folding import copy_back, folded_twin
from trainers.tasks.compression.pruning import pruning
from trainers.tasks.compression.quantization import quantization
from trainers.tasks.compression.source import open_source
from trainers.tasks.compression.stage import Selection, Stage
from trainers.tasks.compression.table import Table, stage_lines
from trainers.tasks.compression.twin_predictor import carry_over, features_of

log = get_logger(__name__)


class CompressionJob(Job):
    task = CLASSIFICATION
    # A finished run cannot be extended, and they are dozens of times the model's size.
    keeps_checkpoints = False
    learns_classes = False

    def __init__(self, options: RunOptions) -> None:
        model, *others = options.model
        if others:
            raise InputError(f"This command takes one `model`, and received {len(options.model)}.")
        super().__init__(replace(options, model=model))

    def load(self) -> None:
        self.original, self.dataset = open_source(self.options)

    @cached_property
    def model(self) -> Classifier:
        """Holds the result of the last stage that Keras 3 can hold."""
        return rebuilt(self.original)

    def plan(self, replicas: int, budget: dict[str, Any] | None) -> Plan:
        options, images = self.options, len(self.dataset.train)
        recipe = distillation_recipe(options.overrides, self.model, images, replicas)
        inputs = {
            "model": file_setting(options.model),
            "data": data_setting(self.dataset),
            "seed": options.seed,
        }
        return Plan(recipe, images, inputs, stages=recipe.stages)

    def precision(self, fastest: str) -> str:
        return "float32"

    def build(self, plan: Plan) -> None:
        # Each replica needs the original on its own device.
        self.teacher = rebuilt(self.original)

    def phases(self, plan: Plan, cluster: Cluster) -> Iterator[Phase]:
        """Yields the stages. One that an earlier attempt finished only reads its checkpoint."""
        recipe, original = plan.recipe, self.original
        assert isinstance(recipe, CompressionRecipe)
        selection = Selection.of(folded_twin(self.model), recipe.frozen_weights)
        if recipe.uneven_channels:
            balance_channels(self.model)

        def score_original() -> None:
            log.info("Scoring the original model, in Keras and in plain int8.")
            self.table = Table(original, self.dataset, self.options.seed)
            self.table.add("int8", inference(original))

        def conclude(name: str, stage: Stage, task: Distillation, _step: int) -> None:
            if unknown := task.predictor.unknown:
                images = list(self._calibration(recipe))
                before = features_of(task.teacher, images)
                with cluster.strategy.scope():  # pruning's wrappers write to their kernels
                    after = features_of(task.predictor.logits_and_features, images)
                carry_over(unknown, before, after)
            if stage.strip:
                with cluster.strategy.scope():
                    stripped = stage.strip(stage.model)
                copy_back(stripped, self.model)
                if unknown:
                    unknown_layer(self.model).set_weights(unknown.get_weights())
            function = inference(self.model) if stage.strip else task.predictor.probabilities
            cluster.on_chief(lambda: self.table.add(name, function))

        cluster.on_chief(score_original)
        for position, name in enumerate(recipe.stages):
            log.info(f"Stage {position + 1} of {len(recipe.stages)}: {name}.")
            with cluster.strategy.scope():
                twin = folded_twin(self.model)
                rates = layer_rates(twin, selection.frozen, recipe)
                stage = self._wrap(name, twin, recipe, selection)
            seed = self.options.seed ^ position  # other crops in each stage
            feed = LiveFeed(self.teacher, self.dataset, recipe, cluster, seed)
            task = Distillation(stage, rates, feed, recipe.feature_loss)
            yield Phase(task, conclude=partial(conclude, name, stage, task), name=name)

    def outputs(self) -> Outputs:
        model, split, rows = self.model, self.dataset.validation, self.table.rows()
        evaluation = evaluate(KerasPredictor(model), split, self.dataset.labels)

        def export(path: Path) -> dict[str, Any]:
            result = self.table.write_last(path, self.options.min_agreement)
            # The latency as timed in turns with the other stages'.
            return result.to_json() | {"latency_ms": rows[-1]["latency_ms"]}

        report = partial(write_report, model=model, split=split, evaluation=evaluation)
        scores = evaluation.to_json()
        return Outputs(model, model.labels, scores, export, report, extra={"stages": rows})

    def summary(self, metrics: Mapping[str, Any]) -> list[str]:
        return stage_lines(metrics)

    def _calibration(self, recipe: CompressionRecipe) -> Iterator[Any]:
        some = self.dataset.train.sample(ExportTask.calibration_images, self.options.seed)
        batches = evaluation_batches(some, self.model.resize_rule, recipe.batch_size)
        return (images for images, _ in batches)

    def _wrap(self, name: str, twin: Any, recipe: CompressionRecipe, selection: Selection) -> Stage:
        calibration = map(preprocessing(self.model), self._calibration(recipe))
        names, uneven = selection.compressed, recipe.uneven_channels
        if name == "prune" and recipe.sparsity:
            return pruning(twin, names, recipe.sparsity, calibration, centred=uneven)
        if name == "cluster" and recipe.clusters:
            return clustering(twin, names, recipe.clusters, calibration, centred=uneven)
        return quantization(twin, calibration, clip=uneven)
