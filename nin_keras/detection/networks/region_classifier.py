from typing import Self

import keras

from nin_keras.labels import Labels
from nin_keras.models import Classifier
from nin_keras.models.description import DETECTION


@keras.saving.register_keras_serializable("nin_keras")
class RegionClassifier(Classifier):
    """R-CNN's network: a classifier of warped regions, whose last class is the background."""

    task = DETECTION

    @staticmethod
    def with_background(labels: Labels) -> Labels:
        return Labels((*labels.ids, ""), (*labels.names, "background"))

    @classmethod
    def of(cls, classifier: Classifier) -> Self:
        model = cls(classifier.inputs, classifier.outputs, classifier.name)
        model._description = classifier._description
        model.has_new_top = classifier.has_new_top
        return model

    @property
    def object_labels(self) -> Labels:
        return Labels(self.labels.ids[:-1], self.labels.names[:-1])
