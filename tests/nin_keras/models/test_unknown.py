import keras
import numpy as np
import pytest

from nin_keras import NIN, Classifier, GoogLeNet, InputError
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models import load_classifier, with_class_maps
from nin_keras.models.build import rebuilt
from nin_keras.models.unknown import unknown_layer, with_unknown, without_unknown

IMAGES = np.random.default_rng(0).uniform(0, 255, (3, 16, 16, 3)).astype("float32")
SMALL = {"width": 0.1, "input_shape": (16, 16, 3)}


@pytest.mark.parametrize("seed", range(3))
def test_the_added_logit_leads_exactly_below_the_threshold(seed):
    rng = np.random.default_rng(seed)
    targets = np.arange(40) % 4
    features = rng.uniform(0, 10.0**seed, (4, 9))[targets] + rng.normal(0, 10.0**seed, (40, 9))
    logits = rng.normal(size=(40, 4)).astype("float32")
    layer = UnknownClass()
    layer([logits, features])
    layer.adapt(features, targets)

    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    cosines = np.linalg.norm(unit @ np.linalg.svd(unit)[2][:4].T, axis=1)
    layer.threshold.assign(np.median(cosines))
    found = layer([logits, features]).numpy()
    np.testing.assert_allclose(layer.likeness(np.float32(features))[:, 0], cosines, atol=1e-5)
    np.testing.assert_array_equal(found[:, :4], logits)
    np.testing.assert_array_equal(found.argmax(1) == 4, cosines < np.median(cosines))


def test_a_rare_class_is_as_like_the_training_images_as_a_common_one():
    rng = np.random.default_rng(0)
    targets = np.repeat([0, 1], [1000, 3])
    features = np.zeros((len(targets), 16), "float32")
    features[:1000, :15], features[1000:, 15] = rng.normal(size=(1000, 15)), 1
    layer = UnknownClass()
    layer.build([(None, 2), (None, 16)])
    layer.adapt(features, targets)
    np.testing.assert_allclose(layer.likeness(features[1000:]), 1, atol=1e-4)


def fitted(model):
    layer = unknown_layer(model := with_unknown(model))
    layer.adapt(np.random.default_rng(0).normal(size=(4, layer.kernel.shape[0])), np.arange(4) % 2)
    layer.threshold.assign(0.2)
    return model


@pytest.mark.parametrize("suffix", [".keras", ".weights.h5"])
def test_it_comes_back_from_a_file_and_is_dropped_for_a_warm_start(suffix, tmp_path):
    cut = {"last_module": "3a", **SMALL}
    model = fitted(GoogLeNet(labels=["cat", "dog"], aux_heads=["3a"], **cut))
    (model.save if suffix == ".keras" else model.save_weights)(path := tmp_path / f"m{suffix}")
    for again in (GoogLeNet(weights=path, **cut), rebuilt(model)):
        assert (again.labels.names, again.labels.has_unknown) == (("cat", "dog", "unknown"), True)
        np.testing.assert_array_equal(again(IMAGES), model(IMAGES))
    start = GoogLeNet(weights=path, labels=["cat", "dog"], **cut)
    assert not start.has_new_top
    np.testing.assert_array_equal(start(IMAGES), without_unknown(model)(IMAGES))


def test_the_mark_and_not_the_name_says_which_class_was_added(tmp_path):
    NIN(variant="small", labels=["cat", "unknown"], **SMALL).save(tmp_path / "named.keras")
    named = load_classifier(tmp_path / "named.keras")
    assert not named.labels.has_unknown
    assert without_unknown(named) is named


def test_every_class_has_a_map_whose_mean_is_its_logit():
    model = fitted(NIN(variant="small", classes=2, **SMALL))
    maps = with_class_maps(model)(IMAGES)[1]
    np.testing.assert_allclose(np.mean(maps, (1, 2)), model.logits(IMAGES)[0], atol=1e-5)


def test_a_softmax_inside_the_last_layer_works_and_a_sigmoid_is_refused():
    def own(activation):
        pooled = keras.layers.GlobalAveragePooling2D()(images := keras.Input((16, 16, 3)))
        top = keras.layers.Dense(2, activation, name="probabilities")
        return Classifier(images, top(pooled / 255))

    plain = own("softmax")
    added = fitted(plain)
    known = added(IMAGES).numpy()[:, :2]
    np.testing.assert_allclose(known / known.sum(1, keepdims=True), plain(IMAGES), atol=1e-5)
    np.testing.assert_allclose(without_unknown(added)(IMAGES), plain(IMAGES), atol=1e-5)
    np.testing.assert_array_equal(fitted(without_unknown(added))(IMAGES), added(IMAGES))
    with pytest.raises(InputError, match="softmax"):
        with_unknown(own("sigmoid"))
