from tflite.classification.exporting import ClassifierExport
from tflite.lowering import to_file


def convert_function(function, labels, rule, quantization="int8", calibration=None):
    """Returns a classifier's file for a TensorFlow function of one image."""
    return to_file(function, ClassifierExport.interface, labels, rule, quantization, calibration)
