"""The detectors' Keras models."""

from nin_keras.detection.networks.dense import DenseDetector
from nin_keras.detection.networks.detector import Detector
from nin_keras.detection.networks.region_classifier import RegionClassifier
from nin_keras.detection.networks.two_stage import TwoStageDetector

__all__ = ["DenseDetector", "Detector", "RegionClassifier", "TwoStageDetector"]
