"""What a graph needs before all of it, from the pixels to the scores, can compute in integers."""

from nin_keras.errors import InputError
from tflite.graph import Graph, Operator
from tflite.quantization.selection import (
    FIXED_SCALE,
    NORMALIZATION_SCOPE,
    SAME_SCALE,
    VERSIONS,
    WEIGHTED,
    has_weights,
    normalizes,
)

BOUNDED = "bounded"
"""A name scope. Within it, a clip to constants states the range that its values are stored in."""

CONTRAST_REMEDY = "Train without `normalization`, or the `recipe` that sets it"
REMEDIES = {
    "lrn": "Train with `arch=mobilenet_v4`, or from scratch with `batch_norm=True`, which takes "
    "the place of local response normalisation",
    **dict.fromkeys(("gcn", "zca", "lcn"), CONTRAST_REMEDY),
}


def require_integers(graph: Graph) -> None:
    """Refuses a graph that has an operator with no int8 form, and names its layer."""
    stuck = [operator for operator in graph.operators if not _has_integer_form(graph, operator)]
    if not stuck:
        return
    layer = graph.layer(stuck[0].outputs[0])
    if scope := NORMALIZATION_SCOPE.search(layer):
        layer = layer[: scope.start()].rstrip("/") or layer
        cause = "needs more than eight bits for its sums of squares"
    else:
        own = (operator for operator in stuck if graph.layer(operator.outputs[0]) == layer)
        cause = f"uses {', '.join(dict.fromkeys(map(graph.kind, own)))}, which stays in float"
    remedy = REMEDIES.get(scope[0] if scope else "", "Replace or remove that layer")
    raise InputError(
        f"`quantization=full_integer` cannot convert the layer {layer}: it {cause}. {remedy}. "
        "Or use `quantization=int8`, which runs that layer in float."
    )


def _has_integer_form(graph: Graph, operator: Operator) -> bool:
    types = {graph.dtype(tensor) for tensor in operator.outputs}
    if not graph.float_inputs(operator) and "float32" not in types:
        return True  # arithmetic on shapes
    if graph.kind(operator) in WEIGHTED:
        return has_weights(graph, operator)
    is_known = "int8" in VERSIONS.get(graph.kind(operator), ())
    return is_known and types == {"float32"} and not normalizes(graph, operator)


def skip_logarithms(graph: Graph) -> None:
    """Gives `unknown` a softmax's logits, where a user's model gives it the scores' logarithms.

    They differ by a constant, which it subtracts.
    """
    writers = {operator.outputs[0]: operator for operator in graph.operators}
    for last in list(graph.operators):
        chain, readers = [last], graph.readers(last.outputs[0])
        while len(chain) < 3 and chain[0].inputs[0] in writers:
            chain.insert(0, writers[chain[0].inputs[0]])
        is_logarithm = list(map(graph.kind, chain)) == ["SOFTMAX", "MAXIMUM", "LOG"]
        if is_logarithm and readers and all(is_bounded(graph, reader) for reader in readers):
            for reader in readers:
                reader.inputs = [
                    chain[0].inputs[0] if tensor in last.outputs else tensor
                    for tensor in reader.inputs
                ]
            graph.operators[:] = [each for each in graph.operators if each not in chain]


def free_fixed_scales(graph: Graph) -> None:
    """Puts a ReLU after a sigmoid or a softmax whose scale other values would have to share.

    It changes no value, and its output may have any scale.
    """
    for operator in list(graph.operators):
        if graph.kind(operator) not in FIXED_SCALE:
            continue
        scores = operator.outputs[0]
        if any(graph.kind(op) in SAME_SCALE for op in graph.readers(reshaped(graph, scores))):
            operator.outputs = [graph.add_tensor(graph.name(scores), graph.shape(scores))]
            graph.insert(graph.readers(scores)[0], "RELU", list(operator.outputs), scores)


def reshaped(graph: Graph, tensor: int) -> int:
    """Returns the tensor after any reshapes that alone read it."""
    readers = graph.readers(tensor)
    is_reshaped = list(map(graph.kind, readers)) == ["RESHAPE"]
    return reshaped(graph, readers[0].outputs[0]) if is_reshaped else tensor


def is_bounded(graph: Graph, operator: Operator) -> bool:
    return BOUNDED in graph.layer(operator.outputs[0]).split("/")
