"""Training in a user's own `model.fit`."""

import keras
import numpy as np
import pytest
from scipy.special import log_softmax

from nin_keras import NIN, Classifier, GoogLeNet, InputError
from nin_keras.layers import AuxiliaryHead, GlobalAveragePoolingHead, MLPConv
from nin_keras.models import as_float32
from nin_keras.models.sublayers import all_layers

CLASSES = np.arange(24) % 3
ONE_HOT = np.eye(3, dtype="float32")[CLASSES]
# Each class is a colour, under noise.
NOISE = np.random.default_rng(0).uniform(0, 155, (24, 16, 16, 3))
IMAGES = (NOISE + 100 * ONE_HOT[:, None, None]).astype("float32")


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def own_network(end=None, kind=Classifier, **options):
    images = keras.Input(IMAGES.shape[1:])
    x = MLPConv((4,), **options)(keras.layers.Rescaling(1 / 128, -1)(images))
    x = AuxiliaryHead(3, loss_weight=0.4, filters=4, units=8, dropout=0.0, name="aux")(x)
    x = GlobalAveragePoolingHead(3)(x)
    return kind(images, end(x) if end else x)


def cross_entropy(logits, weights=1.0):
    return -np.mean(weights * log_softmax(logits, -1)[np.arange(len(CLASSES)), CLASSES])


def test_googlenet_and_both_of_its_heads_learn():
    model = GoogLeNet(
        classes=3, width=0.1, input_shape=(16, 16, 3), last_module="3b", aux_heads=["3a", "3b"]
    )
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    model.fit(IMAGES.repeat(40, 0), CLASSES.repeat(40), batch_size=12, verbose=0)
    # The heads run only in training, where dropout would blur what they have learnt.
    for layer in all_layers(model):
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    main, auxiliary = model.logits(IMAGES, training=True)
    assert [weight for weight, _ in auxiliary] == [0.3, 0.3]
    for logits in (main, *(logits for _, logits in auxiliary)):
        assert np.mean(np.argmax(logits, -1) == CLASSES) > 0.9


def test_nin_learns_from_one_hot_labels_in_mixed_precision():
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        model = NIN(classes=3, width=0.05, input_shape=(16, 16, 3), dropout=0.0)
    finally:
        keras.config.set_dtype_policy("float32")
    model.compile(keras.optimizers.Adam(0.01), "categorical_crossentropy")
    model.fit(IMAGES.repeat(15, 0), ONE_HOT.repeat(15, 0), batch_size=12, verbose=0)
    probabilities, exact = model(IMAGES), as_float32(model)
    assert probabilities.dtype == "float32"
    assert np.mean(np.argmax(probabilities, -1) == CLASSES) > 0.9
    assert [m.get_layer("block2").compute_dtype for m in (model, exact)] == ["bfloat16", "float32"]
    np.testing.assert_allclose(exact(IMAGES), probabilities, atol=0.05)


@pytest.mark.parametrize(
    ("end", "loss", "targets"),
    [
        (keras.layers.Softmax(), "sparse_categorical_crossentropy", CLASSES),
        (keras.layers.Dense(3, "softmax"), "categorical_crossentropy", ONE_HOT),
        (None, keras.losses.SparseCategoricalCrossentropy(from_logits=True), CLASSES),
    ],
)
def test_the_loss_counts_each_head_by_its_weight_and_regularizers_once(end, loss, targets):
    model = own_network(end, kernel_regularizer=keras.regularizers.L2(0.01))
    model.compile(keras.optimizers.SGD(0.0), loss)
    weights = np.linspace(0.5, 2, len(IMAGES))
    main, [(_, auxiliary)] = model.logits(IMAGES, training=True)
    penalty = 0.01 * np.sum(model.get_weights()[0] ** 2)
    history = model.fit(
        IMAGES, targets, sample_weight=weights, validation_data=(IMAGES, targets), verbose=0
    ).history
    expected = cross_entropy(main, weights) + 0.4 * cross_entropy(auxiliary, weights) + penalty
    assert history["loss"] == pytest.approx([expected], rel=1e-5)
    assert history["val_loss"] == pytest.approx([cross_entropy(main) + penalty], rel=1e-5)


def around(inner, kind):
    images = keras.Input(IMAGES.shape[1:])
    return kind(images, inner(keras.layers.Rescaling(0.5)(images)))


def head_trains(model):
    [kernel] = [weight for weight in model.weights if weight.path.endswith("aux_fc/kernel")]
    before = kernel.numpy()
    model.train_on_batch(IMAGES, CLASSES)
    return not np.array_equal(kernel.numpy(), before)


def compiled(model, **options):
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True), **options)
    return model


def test_heads_train_under_xla():
    assert head_trains(compiled(own_network(), jit_compile=True))


def test_heads_train_inside_another_classifier():
    assert head_trains(compiled(around(own_network(), Classifier)))


def test_heads_train_after_saving_and_loading(tmp_path):
    model = compiled(own_network())
    model.train_on_batch(IMAGES, CLASSES)
    model.save(tmp_path / "own.keras")
    assert head_trains(keras.models.load_model(tmp_path / "own.keras"))


@pytest.mark.filterwarnings("ignore:Gradients do not exist")
@pytest.mark.parametrize(
    "build", [lambda: own_network(kind=keras.Model), lambda: around(own_network(), keras.Model)]
)
def test_a_head_that_cannot_train_says_so(build):
    with pytest.warns(UserWarning, match=r"'aux' will not train.*nin_keras\.Classifier"):
        assert not head_trains(compiled(build()))


def test_a_classifier_refuses_what_it_cannot_train():
    images = keras.Input((8, 8, 3))
    outputs = GlobalAveragePoolingHead(3)(images)
    with pytest.raises(InputError, match="one input and one output"):
        Classifier(images, [outputs, GlobalAveragePoolingHead(3)(images)])
    with pytest.raises(InputError, match="3 outputs and 2 labels"):
        Classifier(images, outputs, labels=["a", "b"])
    with pytest.raises(InputError, match="has 4 classes and the model has 3"):
        Classifier(images, GlobalAveragePoolingHead(3)(AuxiliaryHead(4)(images)))
