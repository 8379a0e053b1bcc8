"""Training a detector, as a job for the lifecycle."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from nin_keras.detection import libraries
from nin_keras.detection.boxes import object_count
from nin_keras.detection.data.load_detection_dataset import load_detection_dataset
from nin_keras.detection.networks import Detector, TwoStageDetector
from nin_keras.detection.predictors import RCNN, BoxPredictor, KerasDetector
from nin_keras.detection.rcnn.region_batches import REGIONS_PER_FOREGROUND
from nin_keras.detection.scoring import evaluate
from nin_keras.detection.suppression import MOST_DETECTIONS
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from nin_keras.models.description import DETECTION
from nin_keras.models.restore import stored_network
from nin_keras.models.sublayers import freeze_batch_norm
from tflite.detection.exporting import DetectorExport
from tflite.detection.raw_exporting import detector_export
from tflite.task import ExportTask
from trainers.engine.checkpoints import Checkpoint
from trainers.engine.distribute.cluster import Cluster
from trainers.options import papers
from trainers.options.overrides import with_overrides
from trainers.options.run import RunOptions
from trainers.report.text import tflite_lines
from trainers.runs.job import Job, Phase
from trainers.runs.outputs import Outputs
from trainers.runs.plan import Plan, training_inputs
from trainers.tasks import pretrained
from trainers.tasks.budget import chosen_cut, require_micro
from trainers.tasks.detection.budget import search_budget
from trainers.tasks.detection.defaults import crop_shape, crops_in_epoch, detection
from trainers.tasks.detection.dense import DenseDetection, stored_detector
from trainers.tasks.detection.diagnosis import likeliest_cause
from trainers.tasks.detection.findings import LITTLE
from trainers.tasks.detection.invariance import check_objects
from trainers.tasks.detection.rcnn import RegionClassification
from trainers.tasks.detection.report import write_detector_report
from trainers.tasks.detection.summary import score_lines
from trainers.tasks.detection.task import DetectionTask
from trainers.tasks.networks import architecture, check_network, freeze_through

log = get_logger(__name__)


class DetectionJob(Job):
    task = DETECTION
    _steps: int

    def __init__(self, options: RunOptions) -> None:
        libraries.require_extra()
        self.kind: type[DetectionTask] = RegionClassification if options.recipe else DenseDetection
        if options.recipe:
            libraries.opencv_segmentation()
            if options.min_agreement is not None or options.quantization not in (None, "int8"):
                raise InputError(
                    "`recipe=rcnn` gives no TFLite file, since selective search cannot run in one. "
                    "Drop `quantization` and `min_agreement`, or the recipe."
                )
            if options.has_budget:
                raise InputError(
                    "`recipe=rcnn` gives no TFLite file to keep to a budget. Drop one."
                )
            if "min_area" in options.overrides:
                raise InputError("`recipe=rcnn` trains on regions, not on crops. Drop `min_area`.")
        super().__init__(replace(options, export=False) if options.recipe else options)

    def load(self) -> None:
        options = self.options
        require_micro(options)
        dataset = load_detection_dataset(
            options.data, options.validation_fraction, options.seed, **options.reading
        )
        for name, split in (("training", dataset.train), ("validation", dataset.validation)):
            if not object_count(split.targets):
                raise InputError(
                    f"The {name} split of {options.data} has {len(split):,} photos, and no object "
                    "that is not marked difficult or a crowd. Label more photos, or check the "
                    "splits."
                )
        if crowded := sum(each.counted.sum() > MOST_DETECTIONS for each in dataset.train.targets):
            log.warning(
                f"The detector finds at most {MOST_DETECTIONS} objects in a photo, and "
                f"{crowded:,} of the photos have more. Cut them into tiles."
            )
        self.dataset = dataset

    def can_train(self, settings: Mapping[str, Any]) -> bool:
        return settings.get("detector") != "fast" or bool(self.options.recipe)

    def reopen(self, settings: Mapping[str, Any], stored: Path | Checkpoint) -> Outputs:
        if isinstance(stored, Path):
            return self._scored(self.open_model(stored))[0]
        model = TwoStageDetector.from_run(self.dataset.labels, settings, stored.values)
        return self._scored(model)[0]

    def plan(self, replicas: int, budget: dict[str, Any] | None) -> Plan:
        options, train, overrides = self.options, self.dataset.train, self.options.overrides
        chosen = chosen_cut(budget) if budget else {}
        if options.recipe:
            base, examples = papers.RCNN, REGIONS_PER_FOREGROUND * object_count(train.targets)
        else:
            options = replace(options, weights=pretrained.default_weights(options))
            weights = options.weights
            overrides = {**self._stored_layout, **overrides}
            arch = overrides.get("arch", pretrained.PAPERS_NETWORK)
            if weights:
                arch = pretrained.network_for(weights, overrides, pretrained.PHONES_NETWORK)
            if not architecture(arch).takes("last_module"):
                chosen.pop("last_module", None)
            overrides = {**overrides, **chosen}
            base = detection(train, arch, bool(weights), overrides.get("image_size"))
            examples = crops_in_epoch(base, len(train))
            if "batch_size" not in overrides:
                # On a CPU, one image at a time is hundreds of times slower than two.
                least = 2 * replicas * overrides.get("accumulate", 1)
                base = with_overrides(base, {"batch_size": max(base.batch_size, least)}, 1)
        if architecture(arch := overrides.get("arch", base.arch)).is_transformer:
            raise InputError(
                f"The network {arch} is for classifiers. For a detector, use "
                f"`arch={pretrained.PHONES_NETWORK}` `weights=imagenet`."
            )
        recipe = check_network(with_overrides(base, overrides, replicas), overrides)
        if options.recipe and "x" in str(recipe.image_size):
            raise InputError("`recipe=rcnn` warps regions to a square. Give one `image_size`.")
        inputs = {"detector": options.recipe or "dense"} | training_inputs(options, self.dataset)
        return Plan(recipe, examples, inputs, budget=budget, chosen=chosen)

    def search(self, plan: Plan) -> dict[str, Any] | None:
        options, dataset = self.options, self.dataset
        if not options.has_budget:
            return None
        given = {**(self._stored_layout if self._earlier else {}), **options.overrides}
        build = partial(DenseDetection.build, labels=dataset.labels, weights=self._weights(plan))
        return search_budget(options, dataset.train, plan.recipe, given, build)

    @cached_property
    def _earlier(self) -> Detector | None:
        """The detector in `weights`, if that is one."""
        return None if self.options.recipe else stored_detector(self.options.weights or "")

    def _weights(self, plan: Plan) -> str | Detector | None:
        return self._earlier or pretrained.starting_weights(self.options, plan)

    @cached_property
    def _stored_layout(self) -> dict[str, Any]:
        """The options that build the network in `weights`, if that is a file which records one."""
        if self._earlier:
            layout = self._earlier._description.arguments
            arch = layout["arch"]
        elif stored := stored_network(self.options.weights or ""):
            arch, layout = stored.arch, stored.layout
        else:
            return {}
        if self.options.overrides.get("arch", arch) != arch:
            return {}
        taken = filter(architecture(arch).takes, ("width", "batch_norm", "last_module"))
        return {"arch": arch} | {name: layout[name] for name in taken}

    def check_augmentation(self, plan: Plan) -> list[dict[str, Any]]:
        return check_objects(self.dataset, plan.recipe, self.options, self._weights(plan))

    def build(self, plan: Plan) -> None:
        self._plan, recipe = plan, plan.recipe
        self.model = self.kind.build(recipe, self.dataset.labels, self._weights(plan))
        backbone = getattr(self.model, "backbone", self.model)
        freeze_through(backbone, architecture(recipe.arch).stages, recipe.frozen_stage)
        if recipe.frozen_statistics:
            freeze_batch_norm(backbone)

    def phases(self, plan: Plan, cluster: Cluster) -> Iterator[Phase]:
        options, dataset = self.options, self.dataset
        if not plan.inputs["weights"]:
            log.warning("From scratch, a detector needs far more photos. Try `weights=imagenet`.")
        log.info(
            f"Training {'R-CNN' if options.recipe else 'a detector'} "
            f"({self.model.count_params():,} parameters, {plan.recipe.image_size} px) on "
            f"{object_count(dataset.train.targets):,} objects in "
            f"{len(dataset.train):,} images, with {len(dataset.validation):,} for validation."
        )
        if isinstance(self._earlier, TwoStageDetector):
            log.info("Of the two-stage detector in `weights`, only the backbone is kept.")
        if not options.recipe:
            log.info(_choices(plan, options.overrides))
        task = self.kind(self.model, dataset, plan.recipe, options.seed)
        yield Phase(task, conclude=partial(setattr, self, "_steps"))

    def untrained_export(self) -> ExportTask:
        return detector_export(self._in_float32(), self.options.quantization)

    def _in_float32(self) -> Any:
        """Returns a copy of the model that is free of the strategy."""
        plain = replace(self._plan.recipe, batch_norm=bool(self._plan.recipe.batch_norm))
        model = self.kind.build(plain, self.dataset.labels, None)
        model.set_weights(self.model.get_weights())
        return model

    def outputs(self) -> Outputs:
        recipe = self._plan.recipe
        outputs, predictor = self._scored(self._in_float32())
        if self.options.recipe or outputs.scores["map50"] >= LITTLE:
            return outputs
        dataset, is_pretrained = self.dataset, bool(self._plan.inputs["weights"])
        usual = detection(dataset.train, recipe.arch, is_pretrained, recipe.image_size).epochs
        assert usual
        length = self._steps / self._plan.schedule.steps_per_epoch / usual
        cause = likeliest_cause(predictor, dataset, outputs.scores["map50"], length, is_pretrained)
        return replace(outputs, extra={"diagnosis": cause})

    def summary(self, metrics: Mapping[str, Any]) -> list[str]:
        lines = score_lines(metrics["keras"])
        lines += tflite_lines(metrics["tflite"], DetectorExport.metrics[0])
        if cause := metrics.get("diagnosis"):
            lines.append(f"WARNING: This detector has learnt little. {cause}")
        return lines

    def _scored(self, model: Any) -> tuple[Outputs, BoxPredictor]:
        dataset, export = self.dataset, None
        log.info("Scoring the validation images.")
        predictor = KerasDetector(model) if isinstance(model, Detector) else RCNN([model])
        scores = evaluate(predictor, dataset.validation, dataset.labels)
        if isinstance(model, Detector):
            model.min_score = scores.best_threshold.min_score
            task = detector_export(model, self.options.quantization)
            export = self.exporter(task, scores.detections)
        report = partial(write_detector_report, split=dataset.validation, scores=scores)
        data = {"warnings": list(dataset.warnings)}
        return Outputs(model, dataset.labels, scores.to_json(), export, report, data), predictor


def _choices(plan: Plan, overrides: Mapping[str, Any]) -> str:
    """Says what input and length the run has, and where they come from."""
    height, width = crop_shape(plan.recipe)
    usual = "for the budget" if plan.budget else "from the photos' shape and the boxes' sizes"
    size = "as given" if "image_size" in overrides else usual
    is_given = overrides.keys() & {"epochs", "max_steps"}
    length = "as given" if is_given else "from the numbers of photos and classes"
    return (
        f"Input: {plan.recipe.image_size} px, {size}. It trains on crops of {width}x{height}.\n"
        f"Epochs: {plan.schedule.epochs}, {length}."
    )
