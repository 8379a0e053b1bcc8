"""Decides which operators compute in integers."""

import re

from tflite.graph import Graph, Operator

# Each kind's first version to take int8 and, if it can, int16. Any other kind stays in float.
WEIGHTED = {
    "CONV_2D": {"int8": 3, "int16": 4},
    "DEPTHWISE_CONV_2D": {"int8": 3, "int16": 5},
    "FULLY_CONNECTED": {"int8": 4, "int16": 7},
}
SAME_SCALE = {
    "AVERAGE_POOL_2D": {"int8": 2, "int16": 3},
    "CONCATENATION": {"int8": 2, "int16": 3},
    "MAX_POOL_2D": {"int8": 2, "int16": 3},
    "MAXIMUM": {"int8": 2, "int16": 4},
    "MINIMUM": {"int8": 2},
    "PAD": {"int8": 2, "int16": 3},
    "REDUCE_MAX": {"int8": 2, "int16": 3},
    "RESHAPE": {"int8": 1, "int16": 1},
    "RESIZE_NEAREST_NEIGHBOR": {"int8": 2, "int16": 4},
    "SLICE": {"int8": 2, "int16": 4},
    "SPLIT": {"int8": 2, "int16": 4},
    "STRIDED_SLICE": {"int8": 2},
    "TRANSPOSE": {"int8": 2, "int16": 5},
}
ARITHMETIC = {
    "ADD": {"int8": 2, "int16": 4},
    "HARD_SWISH": {"int8": 1},
    "LEAKY_RELU": {"int8": 1, "int16": 2},
    "LOGISTIC": {"int8": 2},
    "MEAN": {"int8": 2, "int16": 3},
    "MUL": {"int8": 3, "int16": 4},
    "RELU": {"int8": 2, "int16": 3},
    "RELU6": {"int8": 2},
    "SUB": {"int8": 2, "int16": 5},
}
# Only a file that may have no float tensor computes these in integers.
LAST_RESORTS = {kind: {"int8": 2} for kind in ("MINIMUM", "RSQRT", "SOFTMAX", "SUM")}
VERSIONS = WEIGHTED | SAME_SCALE | ARITHMETIC | LAST_RESORTS
FIXED_SCALE = ("LOGISTIC", "SOFTMAX")

# These layers' sums of squares span more than eight bits can hold.
NORMALIZATION_SCOPE = re.compile(r"(?<![a-z])(lrn|gcn|zca|lcn|likeness)(?![a-z])")


def has_weights(graph: Graph, operator: Operator) -> bool:
    """Whether the operator applies a constant kernel that can be rounded to eight bits."""
    return (
        graph.kind(operator) in WEIGHTED
        and all(map(graph.is_constant, graph.float_inputs(operator)[1:]))
        and graph.dtype(operator.inputs[1]) == "float32"
        and not normalizes(graph, operator)
    )


def integer_operators(graph: Graph, dtype: str) -> set[Operator]:
    """Those with weights, and those that can go on in integers from where these leave off.

    What follows the last weights stays in float, because a quantised softmax ties at zero.
    """
    chosen = {operator for operator in graph.operators if has_weights(graph, operator)}
    able = []
    before_weights: set[int] = set()
    for operator in reversed(graph.operators):
        if operator not in chosen and before_weights.isdisjoint(operator.outputs):
            continue
        before_weights.update(operator.inputs)
        kind, output = graph.kind(operator), operator.outputs[0]
        if dtype not in VERSIONS.get(kind, ()) or graph.dtype(output) != "float32":
            continue
        if kind in LAST_RESORTS:
            continue
        # A sigmoid's scale is fixed, so it cannot share one.
        if kind == "LOGISTIC" and any(graph.kind(op) in SAME_SCALE for op in graph.readers(output)):
            continue
        if operator in chosen or not (kind in WEIGHTED or normalizes(graph, operator)):
            able.append(operator)
            # Moving values about loses nothing more if they are about to be rounded anyway.
            if kind in SAME_SCALE and chosen.issuperset(graph.readers(output)):
                chosen.add(operator)

    integers = set(graph.main.inputs)
    for operator in reversed(able):
        inputs = graph.float_inputs(operator)
        if operator in chosen or all(t in integers or graph.is_constant(t) for t in inputs):
            chosen.add(operator)
            integers.update(operator.outputs)
    return chosen


def normalizes(graph: Graph, operator: Operator) -> bool:
    """Whether the operator is part of one of our normalisation layers."""
    return bool(NORMALIZATION_SCOPE.search(graph.layer(operator.outputs[0])))
