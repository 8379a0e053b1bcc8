"""What `unlabelled` and `teacher` add to a classifier's run."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nin_keras.data import Dataset, Split
from nin_keras.data.dataset import image_sizes, pixel_hashes
from nin_keras.data.images.joining import concatenated
from nin_keras.data.images.storage import EncodedImages
from nin_keras.data.unlabelled import new_photos, open_unlabelled
from nin_keras.errors import InputError
from nin_keras.evaluation.objectives import objective_of
from nin_keras.logs import get_logger
from nin_keras.models.model_file import load_model
from trainers.engine.distribute.cluster import Cluster
from trainers.options.run import TEACHERS, RunOptions
from trainers.runs.folder import TEACHER
from trainers.runs.leakage import warn_of_leakage
from trainers.runs.lineage import Origin
from trainers.runs.plan import Plan, file_setting
from trainers.tasks.classification.feeds import Guidance
from trainers.tasks.classification.own_model import as_classifier
from trainers.tasks.classification.summary import teacher_lines
from trainers.tasks.classification.teaching.features import Extractor
from trainers.tasks.classification.teaching.lesson import DTYPE, Lesson
from trainers.tasks.classification.teaching.teachers import (
    ProbingTeacher,
    TrainedTeacher,
    knows_classes,
)
from trainers.tasks.networks import architecture
from trainers.tasks.pretrained import PHONES_NETWORK, starting_weights

log = get_logger(__name__)

DINO = "dinov2"
# Of the loss on a photo that has a label. The teacher's answer gives the rest.
LABELS_SHARE = 0.5


def has_teacher(options: RunOptions) -> bool:
    if options.teacher == "none" and options.unlabelled:
        log.warning("With `teacher=none`, nothing labels the photos of `unlabelled`: none is used.")
    return options.teacher != "none" and bool(options.unlabelled or options.teacher != "auto")


class Teaching:
    """Opens the unlabelled photos, has a teacher label them, and adds them to the training set."""

    lesson: Lesson

    def __init__(self, options: RunOptions, dataset: Dataset) -> None:
        self._options = options
        self._file = None if options.teacher in TEACHERS else Path(options.teacher)
        if self._file and not self._file.is_file():
            raise InputError(
                f"`teacher={options.teacher}` is not one of {', '.join(TEACHERS)}, a .keras file "
                "or a run's folder."
            )
        self.inputs = {"teacher": file_setting(self._file) if self._file else options.teacher}
        if self._file and options.input_range:
            self.inputs["teacher"] += f", for inputs in {list(options.input_range)}"
        self.unlabelled, self._counts = dataset.train.take([]), dict[str, int]()
        if options.unlabelled:
            found = open_unlabelled(options.unlabelled)
            hashes = pixel_hashes(found)
            digest = hashlib.sha256(np.sort(hashes).data).hexdigest()[:16]
            self.inputs["unlabelled"] = f"{len(found)} images, fingerprint {digest}"
            # Whatever their names, and so that the largest of several copies is kept.
            found = found.take(np.lexsort((hashes, -image_sizes(found).prod(1))))
            self.unlabelled, self._counts = new_photos(found, dataset)
            if not len(self.unlabelled):
                raise InputError(
                    f"Every photo of `unlabelled={options.unlabelled}` is in the data already, or "
                    "is nearly the same as one that is. Name a folder of other photos, or drop it."
                )

    def prepare(self, dataset: Dataset, plan: Plan, cluster: Cluster, resumes: bool) -> None:
        """Gives every worker the `lesson`, and keeps only its photos in `unlabelled`.

        A run that resumes keeps the lesson that it began with.
        """
        made_for = self.inputs | {"data": plan.inputs["data"]}

        def of_chief() -> bytes:
            lesson = Lesson.read(self._options.folder / TEACHER) if resumes else None
            if not (lesson and lesson.made_for == made_for):
                lesson = self._teach(dataset, plan, made_for)
            return lesson.to_bytes()

        self.lesson = Lesson.from_bytes(
            cluster.gather(cluster.on_all(of_chief if cluster.is_chief else bytes))[0]
        )
        self.unlabelled = self.unlabelled.take(np.flatnonzero(self.lesson.covers(self.unlabelled)))
        for line in teacher_lines(self.lesson.record):
            log.info(line)

    def added_to(self, dataset: Dataset) -> tuple[Dataset, Guidance]:
        """Returns the data with the teacher's photos after its own, and what guides their loss."""
        train, lesson, taught = dataset.train, self.lesson, self.unlabelled
        logits = np.concatenate([lesson.logits_of(train), lesson.logits_of(taught)])
        shares = np.float32(LABELS_SHARE) * (np.arange(len(logits)) < len(train))
        if len(taught):
            assert isinstance(taught._images, EncodedImages)
            images = concatenated(train._images, taught._images)
            first = len(images.names) - len(taught._images.names)
            rows = np.concatenate([train._rows, first + taught._rows])
            guesses = objective_of(dataset.labels).targets_of(logits[len(train) :])
            targets = np.concatenate([train.targets, guesses], dtype=train.targets.dtype)
            train = Split(images, rows, replace(train.truth, values=targets))
        return replace(dataset, train=train), Guidance(logits, shares)

    def _teach(self, dataset: Dataset, plan: Plan, made_for: Mapping[str, Any]) -> Lesson:
        teacher, unlabelled = self._teacher(dataset, plan), self.unlabelled
        record = teacher.record | self._counts
        splits = [dataset.train]
        if len(unlabelled):
            is_familiar = np.concatenate(list(teacher.is_familiar(unlabelled)))
            splits.append(unlabelled.take(np.flatnonzero(is_familiar)))
            record |= {"unlike": int((~is_familiar).sum()), "used": len(splits[-1])}
            if is_familiar.mean() < 0.5:
                log.warning(
                    f"Only {len(splits[-1]):,} of the {len(unlabelled):,} unlabelled photos look "
                    "like the labelled ones, and the others are not used. If they do show these "
                    "classes, label some of them: `python -m trainers.suggest` picks which."
                )
        logits = [batch.astype(DTYPE) for split in splits for batch in teacher.logits(split)]
        photos = np.concatenate(list(map(pixel_hashes, splits)))
        return Lesson(photos, np.concatenate(logits), record, dict(made_for))

    def _teacher(self, dataset: Dataset, plan: Plan) -> ProbingTeacher | TrainedTeacher:
        options = self._options
        if self._file:
            warn_of_leakage([self._file], dataset)
            model = as_classifier(load_model(self._file), input_range=options.input_range)
            if knows_classes(model, dataset.labels):
                return TrainedTeacher(self._file, model, dataset, options.seed)
            extractors = [Extractor(str(self._file), model)]
        else:
            try:
                extractors = [Extractor.pretrained(DINO)]
            except InputError as error:
                raise InputError(
                    f"The teacher needs DINOv2's weights. {error}\nOr give your own model as "
                    "`teacher`."
                ) from error
            if options.teacher == "auto":
                extractors += self._students_features(dataset, plan)
        return ProbingTeacher(extractors, dataset, options.seed)

    def _students_features(self, dataset: Dataset, plan: Plan) -> list[Extractor]:
        """Returns those that it starts with. One from scratch has none, and borrows a phone's."""
        arch, weights = plan.recipe.arch, starting_weights(self._options, plan)
        if not (weights and architecture(arch).pretrained):
            arch, weights = PHONES_NETWORK, None
        elif origin := Origin.of(weights):
            # Cross-validation would flatter a network that has learnt these very photos.
            has_seen = np.isin(pixel_hashes(dataset.train), origin.record(dataset).trained).any()
            arch, weights = (PHONES_NETWORK, None) if has_seen else (arch, weights)
        return [] if arch == DINO else [Extractor.pretrained(arch, weights)]
