"""Training a classifier, as a job for the lifecycle."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras import Classifier
from nin_keras.data import Dataset, Split, evaluation_batches
from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.evaluation.conditions import score_conditions
from nin_keras.logs import get_logger
from nin_keras.models import freeze_batch_norm
from nin_keras.models.backbones import Stage
from nin_keras.models.build import rebuilt
from nin_keras.models.precision import copy_of
from nin_keras.models.restore import stored_network
from nin_keras.models.unknown import with_unknown
from tflite.classification.exporting import ClassifierExport, probabilities_of
from tflite.exporting import export_task
from trainers.engine.distribute.cluster import Cluster
from trainers.recipes.recipe import Recipe
from trainers.report import write_report
from trainers.runs.folder import RunFolder
from trainers.runs.job import Job, Phase
from trainers.runs.lineage import Origin
from trainers.runs.options import RunOptions
from trainers.runs.outputs import Outputs
from trainers.runs.plan import Plan, training_inputs
from trainers.tasks.classification import own_model
from trainers.tasks.classification.budget import chosen_cut, search_budget
from trainers.tasks.classification.cached_task import CachedClassification, trained_part
from trainers.tasks.classification.calibration import calibrated, set_aside, with_calibration
from trainers.tasks.classification.invariance import check_classes
from trainers.tasks.classification.planning import is_for_camera, own_model_recipe, resolve_recipe
from trainers.tasks.classification.probe import IMAGES_FOR_TOP, needs_probe, set_top
from trainers.tasks.classification.task import Classification
from trainers.tasks.datasets import open_dataset
from trainers.tasks.networks import architecture, build_network, freeze_through
from trainers.tasks.pretrained import default_weights, starting_weights

log = get_logger(__name__)

IMAGES_FOR_WHITENING = 50_000
HOW_TO_SUPPLY_IMAGENET = """\
`data` is missing. ImageNet's licence does not allow an automatic download: get ILSVRC2012 from
image-net.org or from Kaggle (imagenet-object-localization-challenge), then give one of
  `data=FOLDER`             with train/<wnid>/ and val/<wnid>/
  `data=FOLDER`             as Kaggle lays it out: ILSVRC/ and LOC_val_solution.csv
  `data=FOLDER`             of TFRecord shards: train-00000-of-01024, validation-00000-of-00128, ...
  `data=tfds:imagenet2012`  with the two tar files in ~/tensorflow_datasets/downloads/manual
Any folder with a sub-folder of photos for each class works too, and so does `data=sample`."""


class ClassificationJob(Job):
    dataset: Dataset
    model: Classifier
    own: Classifier | None = None
    """The user's own network, with its starting weights."""
    _had_unknown = False
    """Whether the model that the run starts from has that class."""
    _task: Classification
    _set_aside: Split
    _last_frozen: str | None

    def load(self) -> None:
        options = self.options
        if options.data is None:
            raise InputError(HOW_TO_SUPPLY_IMAGENET)
        if options.input_range and options.model is None:
            raise InputError("`input_range` is for your own `model`. Drop it.")
        self.dataset = open_dataset(
            options.data, options.validation_fraction, options.seed, options.label_column
        )
        _check_classes(self.dataset, options.source)
        if options.model is not None:
            self.own, self._had_unknown = own_model.open_own_model(options, self.dataset)
        elif stored := options.weights and stored_network(options.weights):
            self._had_unknown = stored.has_unknown

    def plan(self, replicas: int, budget: dict[str, Any] | None) -> Plan:
        chosen, images = chosen_cut(budget) if budget else {}, len(self.dataset.train)
        overrides, size = {**chosen, **self.options.overrides}, self.dataset.image_size
        if self._had_unknown and overrides.get("unknown", True):
            overrides = _inherited_unknown(self.options) | overrides
        options = replace(self.options, overrides=overrides)
        if is_for_camera(options, size):
            options = replace(options, weights=default_weights(options))
        inputs = training_inputs(options, self.dataset)
        inputs |= {"max_latency_ms": options.max_latency_ms, "max_size_mb": options.max_size_mb}
        if self.own:
            recipe = own_model_recipe(
                options, self.own, images=images, native_size=size, replicas=replicas
            )
            inputs["model"] = own_model.model_setting(self.own)
        else:
            recipe = resolve_recipe(options, images=images, native_size=size, replicas=replicas)
        return Plan(
            with_calibration(recipe, self.dataset), images, inputs, budget=budget, chosen=chosen
        )

    def search(self, plan: Plan) -> dict[str, Any] | None:
        if not self.options.has_budget:
            return None
        options = replace(self.options, weights=starting_weights(self.options, plan))
        return search_budget(options, self.dataset, plan.recipe)

    def check_augmentation(self, plan: Plan) -> list[dict[str, Any]]:
        options = self.options
        if options.has_fixed_input:
            return []
        return check_classes(self.dataset, plan.recipe, options, starting_weights(options, plan))

    def precision(self, fastest: str) -> str:
        if self.own and self.options.precision == "auto":
            return own_model.own_precision(self.own)
        return super().precision(fastest)

    def build(self, plan: Plan) -> None:
        recipe = plan.recipe
        if self.own:
            self.model = own_model.in_precision(self.own, self.options.precision)
            stages = [Stage(each.name, each.name, 1) for each in self.model.layers if each.weights]
        else:
            self.model = build_network(
                recipe, self.dataset.labels, starting_weights(self.options, plan)
            )
            stages = list(architecture(recipe.arch).stages)
        self._last_frozen = freeze_through(self.model, stages, recipe.frozen_stage)
        if recipe.frozen_statistics:
            freeze_batch_norm(self.model)
        if recipe.cached_views:
            trained_part(self.model, self._last_frozen)
        if recipe.unknown:
            with_unknown(self.model)  # now, since it may refuse a user's own model
        if not self.model.trainable_variables:
            raise InputError("Every layer of the model is frozen, so there is nothing to train.")

    def config(self, folder: RunFolder) -> dict[str, Any]:
        config = super().config(folder)
        if self.own and not isinstance(config["model"], Path):
            config["model"] = folder.write_start(self.own)
            config.pop("input_range", None)  # it is inside that file
        return config

    def phases(self, plan: Plan, cluster: Cluster) -> Iterator[Phase]:
        recipe, dataset, model = plan.recipe, self.dataset, self.model
        log.info(
            f"Training {model.name if self.own else recipe.arch} ({model.count_params():,} "
            f"parameters, {recipe.image_size} px) on {len(dataset.train):,} images of "
            f"{len(dataset.labels)} classes, with {len(dataset.validation):,} for validation."
        )
        dataset, held = set_aside(dataset, recipe, model)
        if len(held):
            log.info(f"{len(held):,} of those are set aside, to calibrate the scores on.")
        arguments = (model, dataset, recipe, cluster, self.options.seed)
        if recipe.cached_views and self._last_frozen:
            task: Classification = CachedClassification(*arguments, self._last_frozen)
        else:
            task = Classification(*arguments)
        self._task, self._set_aside = task, held
        phase = Phase(task, partial(_fit_to_data, task))
        # The best epoch is kept exactly as it was validated.
        yield phase if recipe.keep_best else replace(phase, conclude=task.refresh_statistics)

    def outputs(self) -> Outputs:
        options, dataset = self.options, self.dataset
        if self.own:
            # From the start, since `frozen_stage` is for this run only.
            model = copy_of(self.own, float32=True)
            model.set_weights(self.model.get_weights())
        else:
            model = rebuilt(self.model, batch_norm=bool(self.model.builder_arguments["batch_norm"]))
        extra: dict[str, Any] = {}
        if len(self._set_aside):
            model, extra["calibration"] = calibrated(model, self._task, self._set_aside)
        predictor, rule = KerasPredictor(model), model.resize_rule
        evaluation = evaluate(predictor, dataset.validation, dataset.labels)
        sizes = dataset.image_size, (rule.height, rule.width)
        if all(is_for_camera(options, size) for size in sizes):
            extra["conditions"] = score_conditions(
                predictor, dataset.validation, dataset.labels, options.seed
            )

        def write_phone_file(path: Path) -> dict[str, Any]:
            return export_task(
                ClassifierExport(model),
                path,
                dataset,
                quantization=options.quantization,
                min_agreement=options.min_agreement,
                seed=options.seed,
                max_latency_ms=options.max_latency_ms,
                max_size_mb=options.max_size_mb,
                known=probabilities_of(evaluation),
            ).to_json()

        report = partial(write_report, model=model, split=dataset.validation, evaluation=evaluation)
        exporter = write_phone_file if options.export else None
        return Outputs(model, model.labels, evaluation.to_json(), exporter, report, extra=extra)

    def exports_again(self, phone: Mapping[str, Any] | None) -> bool:
        """A file that may have shipped is not replaced by one of another mode."""
        if not (phone and super().exports_again(phone)):
            return super().exports_again(phone)
        options = self.options
        flags = {
            "model": options.folder / "model.keras",
            "data": options.source,
            "validation_fraction": options.validation_fraction,
            "seed": options.seed,
            "quantization": options.quantization,
            "output": options.folder / f"{options.quantization}.tflite",
        }
        raise InputError(
            f"The run in {options.folder} is finished, with "
            f"`quantization={phone['quantization']}`. For another file, use:\n"
            "python -m trainers.export "
            + shlex.join(f"--{name}={value}" for name, value in flags.items())
        )

    def open_model(self, path: Path) -> Classifier:
        if not self.own:
            return super().open_model(path)
        # Its layers may be the user's own classes, which no file can bring back.
        model = copy_of(self.own, float32=True)
        if (RunFolder(path.parent).read("run.json") or {})["settings"].get("unknown"):
            model = with_unknown(model)
        model.load_weights(path)
        return model


def _inherited_unknown(options: RunOptions) -> dict[str, Any]:
    """The options that keep a starting model's class `unknown` as its run made it."""
    origin = Origin.of(options.model) or Origin.of(options.weights)
    settings = origin.settings if origin else {}
    return {"unknown": True, "unknown_keep": settings.get("unknown_keep", Recipe.unknown_keep)}


def _fit_to_data(task: Classification) -> None:
    if task.recipe.normalization:
        sample = task.dataset.train.sample(IMAGES_FOR_WHITENING, task.seed)
        batches = evaluation_batches(sample, task.model.resize_rule, 500)
        task.model.adapt(images for images, _ in batches)
    if task.recipe.probe_top and needs_probe(task.model):
        _, features, targets = task.answers(task.dataset.train, IMAGES_FOR_TOP)
        set_top(task.model, features, targets)


def _check_classes(dataset: Dataset, source: str) -> None:
    present = np.unique(dataset.train.targets)
    if len(present) < 2:
        found = f"only one class, {dataset.labels.names[present[0]]!r}" if len(present) else "none"
        raise InputError(
            f"A classifier needs training images of at least two classes, and {source} has "
            f"{found}. Give each class a folder of its own, and name their parent in `data`. "
            "For photos with boxes, use `python -m trainers.detector train`."
        )
    if not len(dataset.validation):
        raise InputError(
            f"{source} has too few images to hold any out for validation. Add more images."
        )
