"""The tasks, by the name that a model and a run record."""

from trainers.tasks.classification.inference import classifiers
from trainers.tasks.classification.inference.evaluation import score_classifiers
from trainers.tasks.classification.inference.frames import frame_classifier
from trainers.tasks.classification.inference.predictions import label_photos
from trainers.tasks.classification.job import ClassificationJob
from trainers.tasks.datasets import open_dataset
from trainers.tasks.definition import TaskDefinition
from trainers.tasks.detection import inference as detectors
from trainers.tasks.detection.job import DetectionJob
from trainers.tasks.detection.predictions import detect_in_photos, frame_detector

READING = ("format", "label_column", "box_format", "box_frame")

TASKS = {
    ClassificationJob.task: TaskDefinition(
        ClassificationJob,
        open_dataset,
        score_classifiers,
        label_photos,
        classifiers.export_task,
        options={
            *("arch", "weights", "image_size", "input_range", "labels", "from_logits", "compare"),
            *(*READING, "multi_label", "more_labels", "crops", "batch_size", "output"),
            *("top", "predict min_score", "maps", "class_maps"),
        },
        frame_model=frame_classifier,
    ),
    DetectionJob.task: TaskDefinition(
        DetectionJob,
        detectors.open_dataset,
        detectors.score_detectors,
        detect_in_photos,
        detectors.export_task,
        options={"predict output", "output_dir", "min_score", "raw_boxes", "background", *READING},
        frame_model=frame_detector,
    ),
}
