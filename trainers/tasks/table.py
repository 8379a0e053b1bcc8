"""The tasks, by the name that a model and a run record."""

from trainers.tasks.classification.definition import CLASSIFICATION
from trainers.tasks.detection.definition import DETECTION

TASKS = {definition.job.task: definition for definition in (CLASSIFICATION, DETECTION)}
