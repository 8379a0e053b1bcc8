"""Our networks with a sigmoid for each label."""

import keras
import numpy as np
import pytest
from scipy.special import expit

from nin_keras import NIN, GoogLeNet, InputError, Labels
from nin_keras.models import load_classifier, with_class_maps
from nin_keras.models.build import rebuilt
from nin_keras.models.description import Description
from nin_keras.models.unknown import with_unknown, without_unknown

IMAGES = np.random.default_rng(0).uniform(0, 255, (4, 32, 32, 3)).astype("float32")
SMALL = {"variant": "small", "width": 0.2, "input_shape": (32, 32, 3)}


def test_fit_gives_the_auxiliary_heads_the_same_binary_loss():
    model = GoogLeNet(
        classes=3,
        width=0.05,
        input_shape=(32, 32, 3),
        aux_heads=True,
        classifier_activation="sigmoid",
    )
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.Dropout):
            layer.rate = 0.0
    truth = np.float32([[1, 1, 0], [0, 0, 0], [0, 1, 0], [1, 1, 1]])
    main, auxiliary = model.logits(IMAGES, training=True)
    wanted = sum(
        weight * np.mean(np.logaddexp(0, logits) - truth * np.asarray(logits))
        for weight, logits in [(1, main), *auxiliary]
    )
    model.compile(keras.optimizers.SGD(0.0), "binary_crossentropy", run_eagerly=True)
    assert len(auxiliary) == 2
    assert model.fit(IMAGES, truth, verbose=0).history["loss"] == pytest.approx([wanted], rel=1e-4)


def test_nin_can_say_no_and_its_files_keep_the_sigmoid(tmp_path):
    model = NIN(classes=3, classifier_activation="sigmoid", **SMALL)
    model.top_variables[1].assign([-20.0, 0, 20])
    scores, maps = map(np.asarray, with_class_maps(model)(IMAGES))
    assert scores[:, 0].max() < 0.01 < 0.99 < scores[:, 2].min()
    np.testing.assert_allclose(expit(maps.mean((1, 2))), scores, atol=1e-5)

    model.save(whole := tmp_path / "m.keras")
    model.save_weights(weights := tmp_path / "m.weights.h5")
    for copy in (load_classifier(whole), NIN(weights=weights, **SMALL), rebuilt(model)):
        assert copy.labels.multi_label
        np.testing.assert_allclose(copy(IMAGES), scores, atol=1e-6)
    assert model.get_config()["description"]["version"] == 4
    assert Description(Labels.from_names("ab")).version == 1
    assert NIN(weights=weights, labels=list("abc"), **SMALL).has_new_top
    with pytest.raises(InputError, match="`unknown` is for one class"):
        with_unknown(model)


def test_multi_label_classes_bring_their_sigmoid_and_refuse_a_softmax():
    labels = Labels(("a", "b"), ("a", "b"), multi_label=True)
    assert NIN(labels=labels, **SMALL).builder_arguments["classifier_activation"] == "sigmoid"
    with pytest.raises(InputError, match="End it in a sigmoid"):
        load_classifier(NIN(classes=2, **SMALL), labels=labels)


def test_copies_keep_a_task_of_the_users_own():
    model = NIN(**SMALL)
    model.task = "sorting"
    added = with_unknown(model)
    assert {x.task for x in (rebuilt(model), added, without_unknown(added))} == {"sorting"}
