"""Detection's row in the table of tasks."""

from trainers.tasks.definition import TaskDefinition
from trainers.tasks.detection.inference import export_task, open_dataset, score_detectors
from trainers.tasks.detection.job import DetectionJob
from trainers.tasks.detection.predictions import detect_in_photos

DETECTION = TaskDefinition(
    DetectionJob,
    open_dataset,
    score_detectors,
    detect_in_photos,
    export_task,
    options=frozenset({"predict output", "output_dir", "min_score"}),
)
