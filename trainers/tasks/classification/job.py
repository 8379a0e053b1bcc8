"""Training a classifier, as a job for the lifecycle."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from nin_keras import Classifier
from nin_keras.data import Dataset, Split, evaluation_batches
from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor, evaluate
from nin_keras.evaluation.conditions import score_conditions
from nin_keras.files import write_atomically
from nin_keras.logs import get_logger
from nin_keras.models import freeze_batch_norm
from nin_keras.models.description import CLASSIFICATION
from nin_keras.models.unknown import with_unknown
from tflite.classification.exporting import ClassifierExport, probabilities_of
from trainers.engine.distribute.cluster import Cluster
from trainers.options.recipe import Recipe
from trainers.options.run import TEACHERS, RunOptions
from trainers.runs.folder import TEACHER, RunFolder
from trainers.runs.job import Job, Phase
from trainers.runs.lineage import Origin
from trainers.runs.outputs import Outputs
from trainers.runs.plan import Plan, training_inputs
from trainers.runs.split_record import SplitRecord
from trainers.tasks.budget import chosen_cut, require_micro
from trainers.tasks.classification.budget import search_budget
from trainers.tasks.classification.calibration import calibrated, set_aside, with_calibration
from trainers.tasks.classification.feeds import LiveFeed, split_model
from trainers.tasks.classification.invariance import check_classes
from trainers.tasks.classification.losses import loss_name, own_loss
from trainers.tasks.classification.planning import is_for_camera
from trainers.tasks.classification.probe import IMAGES_FOR_TOP, needs_probe, set_top
from trainers.tasks.classification.report.page import write_report
from trainers.tasks.classification.sources import BuiltInSource, OwnSource
from trainers.tasks.classification.summary import run_lines
from trainers.tasks.classification.task import Classification
from trainers.tasks.classification.teaching.teaching import Teaching, has_teacher
from trainers.tasks.datasets import open_dataset
from trainers.tasks.networks import freeze_through
from trainers.tasks.pretrained import default_weights, starting_weights

log = get_logger(__name__)

IMAGES_FOR_WHITENING = 50_000
LABELS_TO_SPARE = 50
HOW_TO_SUPPLY_IMAGENET = """\
`data` is missing. ImageNet's licence does not allow an automatic download: get ILSVRC2012 from
image-net.org or from Kaggle (imagenet-object-localization-challenge), then give one of
  `data=FOLDER`             with train/<wnid>/ and val/<wnid>/
  `data=FOLDER`             as Kaggle lays it out: ILSVRC/ and LOC_val_solution.csv
  `data=FOLDER`             of TFRecord shards: train-00000-of-01024, validation-00000-of-00128, ...
  `data=tfds:imagenet2012`  with the two tar files in ~/tensorflow_datasets/downloads/manual
Any folder with a sub-folder of photos for each class works too, and so does `data=sample`."""


class ClassificationJob(Job):
    task = CLASSIFICATION
    source: BuiltInSource | OwnSource
    model: Classifier
    _training: Classification
    _set_aside: Split
    _labelled: Split
    _teaching: Teaching | None = None
    _last_frozen: str | None

    def load(self) -> None:
        options = self.options
        if options.data is None:
            raise InputError(HOW_TO_SUPPLY_IMAGENET)
        if options.input_range and options.model is None and options.teacher in TEACHERS:
            raise InputError("`input_range` is for your own `model`. Drop it.")
        if options.loss and "label_smoothing" in options.overrides:
            raise InputError("`label_smoothing` is for the usual loss. Drop it, or `loss`.")
        require_micro(options)
        self.dataset = open_dataset(
            options.data, options.validation_fraction, options.seed, **options.reading
        )
        _check_classes(self.dataset, options.source)
        source = BuiltInSource if options.model is None else OwnSource
        self.source = source(options, self.dataset)
        if has_teacher(options):
            self._teaching = Teaching(options, self.dataset)

    def plan(self, replicas: int, budget: dict[str, Any] | None) -> Plan:
        chosen, images = chosen_cut(budget) if budget else {}, len(self.dataset.train)
        images += len(self._teaching.unlabelled) if self._teaching else 0
        overrides, size = {**chosen, **self.options.overrides}, self.dataset.image_size
        if self.source.had_unknown and overrides.get("unknown", True):
            overrides = _inherited_unknown(self.options) | overrides
        options = replace(self.options, overrides=overrides)
        options = replace(options, weights=default_weights(options, is_for_camera(options, size)))
        facts = {"native_size": size, "multi_label": self.dataset.labels.multi_label}
        recipe = self.source.recipe(options, images=images, replicas=replicas, **facts)
        inputs = training_inputs(options, self.dataset) | self.source.inputs()
        inputs |= options.limits
        if self._teaching:
            # A probe at the end would take each of the teacher's guesses for a certainty.
            recipe, inputs = replace(recipe, refit_top=False), inputs | self._teaching.inputs
            # So photos that are set aside are never learnt. The teacher has been calibrated.
            if len(self.dataset.train) < LABELS_TO_SPARE and "calibrate" not in overrides:
                recipe = replace(recipe, calibrate=False)
        if options.loss:
            # A probe at the end would replace what that loss had taught the last layer.
            recipe = replace(recipe, label_smoothing=0.0, refit_top=False)
            inputs["loss"] = loss_name(options.loss)
        recipe = with_calibration(recipe, self.dataset)
        return Plan(recipe, images, inputs, budget=budget, chosen=chosen)

    def search(self, plan: Plan) -> dict[str, Any] | None:
        if not self.options.has_budget:
            return None
        options = replace(self.options, weights=starting_weights(self.options, plan))
        return search_budget(options, self.dataset, plan.recipe, not self.options.weights)

    def check_augmentation(self, plan: Plan) -> list[dict[str, Any]]:
        weights = starting_weights(self.options, plan)
        return check_classes(self.dataset, plan.recipe, self.options, weights)

    def precision(self, fastest: str) -> str:
        return super().precision(self.source.usual_precision(fastest))

    def prepare(self, plan: Plan, cluster: Cluster, resumes: bool) -> Plan:
        if self._teaching:
            self._teaching.prepare(self.dataset, plan, cluster, resumes)
            if not resumes:  # the photos that the teacher left out must not decide the recipe
                again = cluster.on_all(lambda: self.plan(cluster.replicas, plan.budget))
                plan = again.with_augmentation(plan.augmentation, self.options)
        return super().prepare(plan, cluster, resumes)

    def build(self, plan: Plan) -> None:
        recipe = plan.recipe
        self.model, stages = self.source.build(plan)
        self._last_frozen = freeze_through(self.model, stages, recipe.frozen_stage)
        if recipe.frozen_statistics:
            freeze_batch_norm(self.model)
        if not self.model.trainable_variables:
            raise InputError("Every layer of the model is frozen, so there is nothing to train.")
        # These may refuse the model, and must do so before `overwrite` deletes anything.
        if recipe.cached_views:
            split_model(self.model, self._last_frozen)
        if recipe.unknown:
            with_unknown(self.model)
        if self.options.loss:
            own_loss(self.options.loss, self.model)

    def untrained_export(self) -> ClassifierExport:
        return ClassifierExport(self.source.in_float32(self.model))

    def store(self, folder: RunFolder, photos: SplitRecord) -> None:
        if self._teaching:
            lesson = self._teaching.lesson
            write_atomically(folder.path / TEACHER, lesson.to_bytes())
            taught = np.setdiff1d(lesson.photos, photos.train)
            photos = replace(photos, inherited=np.union1d(photos.inherited, taught))
        super().store(folder, photos)

    def config(self, folder: RunFolder) -> dict[str, Any]:
        # No file can hold the loss, so its name stops a repeat that would go without it.
        loss = {"loss": loss_name(self.options.loss)} if self.options.loss else {}
        return self.source.config(super().config(folder), folder) | loss

    def phases(self, plan: Plan, cluster: Cluster) -> Iterator[Phase]:
        recipe, dataset, model, options = plan.recipe, self.dataset, self.model, self.options
        log.info(
            f"Training {recipe.arch if options.model is None else model.name} "
            f"({model.count_params():,} parameters, {recipe.image_size} px) on "
            f"{len(dataset.train):,} images of {len(dataset.labels)} classes, with "
            f"{len(dataset.validation):,} for validation."
        )
        dataset, self._set_aside = set_aside(dataset, recipe, model)
        if len(self._set_aside):
            log.info(f"{len(self._set_aside):,} of those are set aside, to calibrate scores on.")
        self._labelled, guidance = dataset.train, None
        if self._teaching:
            dataset, guidance = self._teaching.added_to(dataset)
        feed = LiveFeed(model, dataset, recipe, cluster, options.seed, guidance)
        self._training = task = Classification(feed, self._last_frozen, options.loss)
        phase = Phase(task, partial(_fit_to_data, task))
        # The best epoch is kept exactly as it was validated.
        yield phase if recipe.keep_best else replace(phase, conclude=task.refresh_statistics)

    def outputs(self) -> Outputs:
        options, dataset, model = self.options, self.dataset, self.source.in_float32(self.model)
        extra: dict[str, Any] = {"teacher": self._teaching.lesson.record} if self._teaching else {}
        if len(self._set_aside):
            model, extra["calibration"] = calibrated(
                model, self._training, self._set_aside, self._labelled
            )
        predictor, rule = KerasPredictor(model), model.resize_rule
        evaluation = evaluate(predictor, dataset.validation, dataset.labels)
        sizes = dataset.image_size, (rule.height, rule.width)
        if all(is_for_camera(options, size) for size in sizes):
            extra["conditions"] = score_conditions(
                predictor, dataset.validation, dataset.labels, options.seed
            )
        export = self.exporter(ClassifierExport(model), probabilities_of(evaluation))
        report = partial(write_report, model=model, split=dataset.validation, evaluation=evaluation)
        return Outputs(model, model.labels, evaluation.to_json(), export, report, extra=extra)

    def summary(self, metrics: Mapping[str, Any]) -> list[str]:
        return run_lines(metrics)

    def open_model(self, path: Path) -> keras.Model:
        return self.source.reopen(path)


def _inherited_unknown(options: RunOptions) -> dict[str, Any]:
    """Returns the options that keep a starting model's class `unknown` as its run made it."""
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
    present = np.unique(dataset.train.truth.classes_shown()[:, 1])
    if len(present) < 2:
        found = f"only one class, {dataset.labels.names[present[0]]!r}" if len(present) else "none"
        raise InputError(
            f"A classifier needs training images of at least two classes, and {source} has "
            f"{found}. Give each class a folder of its own, and name their parent in `data`. "
            "In a table, give the other photos a label too, such as 'none'. "
            "For photos with boxes, use `python -m trainers.detector train`."
        )
    if not len(dataset.validation.truth.classes_shown()):
        raise InputError(
            f"{source} has too few labelled images to hold any out for validation. Add more images."
        )
