"""Classification's row in the table of tasks."""

from trainers.tasks.classification.inference.classifiers import export_task
from trainers.tasks.classification.inference.evaluation import score_classifiers
from trainers.tasks.classification.inference.predictions import label_photos
from trainers.tasks.classification.job import ClassificationJob
from trainers.tasks.datasets import open_dataset
from trainers.tasks.definition import TaskDefinition

CLASSIFICATION = TaskDefinition(
    ClassificationJob,
    open_dataset,
    score_classifiers,
    label_photos,
    export_task,
    options=frozenset(
        {"arch", "weights", "image_size", "input_range", "labels", "from_logits", "label_column"}
        | {"compare", "crops", "batch_size", "output", "top", "min_score", "maps", "class_maps"}
    ),
)
