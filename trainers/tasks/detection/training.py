"""A detector's training run, from the user's options to a full run folder."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from nin_keras.detection import libraries
from nin_keras.detection.data.dataset import DetectionDataset
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import PROPOSALS
from nin_keras.detection.rcnn.region_batches import REGIONS_PER_FOREGROUND
from nin_keras.errors import InputError
from trainers.engine.distribute.cluster import Cluster
from trainers.engine.schedule import Schedule
from trainers.recipes import defaults
from trainers.recipes.papers import RCNN
from trainers.recipes.resolving import with_overrides
from trainers.runs.options import TrainingOptions
from trainers.runs.plan import Plan, settings_of
from trainers.runs.results import FINISHED
from trainers.runs.run import Run, open_run
from trainers.tasks.detection.fast import FastDetection
from trainers.tasks.detection.outputs import FinishedDetector, finished_metrics, write_outputs
from trainers.tasks.detection.rcnn import RegionClassification
from trainers.tasks.detection.task import DetectionTask

log = logging.getLogger(__name__)

TASKS: dict[str, type[DetectionTask]] = {"fast": FastDetection, "rcnn": RegionClassification}


def train(options: TrainingOptions, cluster: Cluster | None = None) -> FinishedDetector:
    """Starts the run in `options.folder`, resumes it, or finds that it is already finished."""
    libraries.require_extra()
    if options.recipe:
        libraries.opencv_segmentation()
        if options.min_agreement is not None or options.quantization != "int8":
            raise InputError(
                "`recipe=rcnn` gives no TFLite file, since selective search cannot run in one. "
                "Drop `quantization` and `min_agreement`, or the recipe."
            )
    with open_run(options, cluster) as run:
        dataset = run.cluster.on_all(lambda: _load(options))
        plan = run.cluster.on_all(lambda: _plan(options, dataset, run.cluster.replicas))
        run.claim(plan)
        continued = run.continuation(plan)
        plan = continued or plan
        metrics = continued and run.cluster.on_chief(lambda: finished_metrics(run, plan))
        if metrics:
            log.info(FINISHED)
        else:
            metrics = _run(run, dataset, plan, afresh=not continued)
        return FinishedDetector(run.folder.path, metrics, run.cluster.is_chief)


def _load(options: TrainingOptions) -> DetectionDataset:
    dataset = load_detection_dataset(options.data, options.validation_fraction, options.seed)
    for side, scenes in (("training", dataset.train), ("validation", dataset.validation)):
        if not scenes.object_count:
            raise InputError(
                f"The {side} side of {options.data} has {len(scenes):,} photos, and no object that "
                "is not marked difficult or a crowd. Label more photos, or check the splits."
            )
    if crowded := np.sum([each.counted.sum() > PROPOSALS for each in dataset.train.objects]):
        log.warning(
            f"The detector finds at most {PROPOSALS} objects in a photo, and {crowded:,} of the "
            "photos have more. Cut them into tiles."
        )
    return dataset


def _plan(options: TrainingOptions, dataset: DetectionDataset, replicas: int) -> Plan:
    if options.recipe:
        base, examples = RCNN, REGIONS_PER_FOREGROUND * dataset.train.object_count
    else:
        examples = len(dataset.train)
        base = defaults.detection(examples, pretrained=bool(options.weights))
        if "batch_size" not in options.overrides:
            # On a CPU, one image at a time is hundreds of times slower than two.
            least = 2 * replicas * options.overrides.get("accumulate", 1)
            base = with_overrides(base, {"batch_size": max(base.batch_size, least)}, 1)
    if options.overrides.get("batch_norm", base.batch_norm):
        # An average of the weights would not suit the normalisation's moving statistics.
        base = replace(base, average_decay=0.0)
    recipe = with_overrides(base, options.overrides, replicas)
    settings = {"detector": options.recipe or "fast"} | settings_of(recipe, options, dataset)
    return Plan(Schedule(recipe, examples), settings, None)


def _run(run: Run, dataset: DetectionDataset, plan: Plan, afresh: bool) -> dict[str, Any]:
    options, recipe, kind = run.options, plan.recipe, TASKS[plan.settings["detector"]]
    model = run.begin(plan, lambda: kind.build(recipe, dataset.labels, options.weights), afresh)
    if not options.weights:
        log.warning("From scratch, a detector needs far more photos. Try `weights=imagenet`.")
    log.info(
        f"Training {'R-CNN' if options.recipe else 'a detector'} ({model.count_params():,} "
        f"parameters, {recipe.image_size} px) on {dataset.train.object_count:,} objects of "
        f"{len(dataset.labels)} classes in {len(dataset.train):,} images, with "
        f"{len(dataset.validation):,} images for validation."
    )
    task = kind(model, dataset, recipe, options.seed)
    facts = run.train(task, plan, task.prepare)

    def finish() -> dict[str, Any]:
        # Saved in float32 and free of the strategy, so that it runs the same anywhere.
        final = kind.build(
            replace(recipe, batch_norm=bool(recipe.batch_norm)), dataset.labels, None
        )
        final.set_weights(model.get_weights())
        return write_outputs(run, final, dataset, facts)

    return run.cluster.on_chief(finish)
