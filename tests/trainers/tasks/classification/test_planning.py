import keras
import numpy as np
import pytest

import nin_keras
from nin_keras.errors import InputError
from nin_keras.labels import numbered_labels
from nin_keras.models.backbones import ARCHITECTURES
from nin_keras.models.build import build_classifier
from trainers.options.run import RunOptions
from trainers.tasks.classification.planning import resolve_recipe
from trainers.tasks.networks import build_network


def resolve(images=1000, native_size=None, replicas=1, overrides=(), **options):
    options = RunOptions(data="data", overrides=dict(overrides), **options)
    return resolve_recipe(options, images=images, native_size=native_size, replicas=replicas)


def test_small_images_keep_their_size():
    recipe = resolve(native_size=(28, 28))
    assert (recipe.arch, recipe.image_size, recipe.batch_norm) == ("nin_small", 28, True)


@pytest.mark.parametrize("arch", ["googlenet", "nin_imagenet"])
def test_small_images_grow_to_fit_a_network_for_photos(arch):
    size = resolve(native_size=(28, 28), overrides={"arch": arch}).image_size
    model = build_classifier(ARCHITECTURES[arch], input_shape=(size, size, 3), width=0.125)
    assert model.input_shape[1] <= 64


@pytest.mark.parametrize(
    ("data", "folder"),
    [("pets.v2", "pets.v2"), ("pets/train.csv", "pets-train"), ("tfds:a/160px:1", "a-160px-1")],
)
def test_different_data_gets_a_different_default_folder(data, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pets").mkdir()
    (tmp_path / "pets/train.csv").touch()
    assert RunOptions(data=data).folder.parts == ("runs", folder)


def test_imagenet_defaults_adapt_to_a_small_set():
    large = resolve(1_281_167, command="imagenet")
    small = resolve(1000, command="imagenet")
    assert (large.arch, large.image_size, large.batch_size) == ("googlenet", 224, 256)
    assert small.batch_size <= 32
    assert small.learning_rate < large.learning_rate


def test_the_rate_and_the_steps_scale_with_the_batch():
    recipe = resolve(recipe="nin_imagenet", overrides={"batch_size": 256})
    assert (recipe.learning_rate, recipe.max_steps) == (0.04, 112_500)


def test_a_given_rate_and_length_are_not_scaled():
    given = {"batch_size": 256, "learning_rate": 0.5, "epochs": 2}
    recipe = resolve(recipe="nin_imagenet", overrides=given)
    assert (recipe.learning_rate, recipe.epochs, recipe.max_steps) == (0.5, 2, None)


def test_the_default_batch_grows_to_fit_the_replicas_and_a_given_one_is_refused():
    assert resolve(recipe="googlenet", replicas=3).batch_size == 33
    with pytest.raises(InputError, match=r"`batch_size=32` does not divide.*Use 33"):
        resolve(replicas=3, overrides={"batch_size": 32})


def test_googlenet_flags_are_refused_for_other_networks():
    with pytest.raises(InputError, match="`last_module` is for `arch=googlenet`"):
        resolve(overrides={"arch": "nin", "last_module": "4c"})


def test_a_cut_network_is_fine_tuned_for_longer():
    network = {"arch": "googlenet"}
    whole = resolve(weights="imagenet", overrides=network)
    cut = resolve(weights="imagenet", overrides=network | {"last_module": "4c", "image_size": 128})
    assert (whole.epochs, cut.epochs) == (12, 36)


@pytest.mark.parametrize(
    ("images", "gpus", "overrides", "frozen", "is_cached"),
    [
        (1000, [], {}, "4c", True),
        (1000, [], {"arch": "mobilenet_v4"}, "4f", True),
        (1000, [], {"last_module": "4c"}, "3a", True),
        (1000, [], {"last_module": "3a"}, None, False),
        (1000, [], {"frozen_stage": "4e"}, "4e", True),
        (1000, [], {"frozen_stage": "none"}, "none", False),
        (1000, [], {"cached_views": 0}, None, False),
        (1000, ["GPU:0"], {}, None, False),
        (20_000, [], {}, None, False),
        (20_000, [], {"cached_views": 2}, "4c", True),
    ],
)
def test_only_few_photos_on_a_cpu_are_cached(
    monkeypatch, images, gpus, overrides, frozen, is_cached
):
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: gpus)
    recipe = resolve(images, weights="imagenet", overrides={"arch": "googlenet"} | overrides)
    assert (recipe.frozen_stage, recipe.cached_views > 0) == (frozen, is_cached)
    assert recipe.frozen_share == 0


@pytest.mark.parametrize("size", [16, 28])
def test_an_uncut_network_of_any_family_gets_the_usual_epochs(tmp_path, size):
    keras.utils.set_random_seed(0)
    path = tmp_path / "nin.weights.h5"
    nin_keras.NIN(variant="small", width=0.1, input_shape=(size, size, 3)).save_weights(path)
    recipe = resolve(weights=str(path))
    assert (recipe.arch, recipe.epochs, recipe.learning_rate) == ("nin_small", 10, 2e-4)


def test_another_optimizer_gets_a_rate_on_its_own_scale_and_the_same_decay_at_each_step():
    sgd, adamw = (resolve(overrides=given) for given in ({}, {"optimizer": "adamw"}))
    assert 1e-4 < adamw.learning_rate < 3e-3 < sgd.learning_rate
    assert adamw.learning_rate * adamw.weight_decay == pytest.approx(
        sgd.learning_rate * sgd.weight_decay
    )
    assert resolve(overrides={"optimizer": "adamw", "learning_rate": 0.5}).learning_rate == 0.5


def test_a_crop_area_is_never_ignored():
    recipe = resolve(native_size=(28, 28), overrides={"min_area": 0.5})
    assert (recipe.crop, recipe.min_area) == ("area", 0.5)


@pytest.mark.parametrize("options", [{}, {"weights": "nin.keras", "overrides": {"arch": "nin"}}])
def test_a_budget_needs_a_pretrained_network_that_can_be_cut(options):
    with pytest.raises(InputError, match="`arch=mobilenet_v4` `weights=imagenet`"):
        resolve(max_size_mb=2, **options)


def test_many_small_images_get_the_large_network_within_twenty_epochs_of_the_papers():
    recipe = resolve(50_000, (32, 32))
    large, papers = (
        nin_keras.models.cost_table(nin_keras.NIN(variant=name)) for name in ("large", "cifar10")
    )
    assert (recipe.arch, recipe.optimizer) == ("nin_large", "muon")
    assert 18 < recipe.epochs * large.multiply_adds / papers.multiply_adds <= 20


def test_only_the_large_network_gets_cutout_and_colour_changes():
    def strengths(**overrides):
        recipe = resolve(50_000, (32, 32), overrides=overrides)
        return recipe.cutout, recipe.photometric

    assert strengths() == strengths(arch="nin_large") == (0.25, 0.3)
    assert (
        strengths(arch="nin") == strengths(arch="nin_tiny") == strengths(arch="nin_wide") == (0, 0)
    )


def test_more_small_images_get_fewer_epochs_but_more_steps():
    sizes = np.array([20_000, 50_000, 80_000, 600_000])
    epochs = np.array([resolve(int(images), (32, 32)).epochs for images in sizes])
    assert epochs.tolist() == [27, 17, 13, 10]
    assert (np.diff(epochs * sizes) > 0).all()
    assert resolve(50_000, (32, 32), overrides={"arch": "nin_tiny"}).epochs == 50


def test_a_long_run_starts_nin_with_filters_that_pass_their_input_on():
    recipe = resolve(50_000, (32, 32), overrides={"width": 0.125})
    model = build_network(recipe, numbered_labels(100), None)
    first, *hidden, top = (v.numpy() for v in model.trainable_variables if v.ndim == 4)
    assert np.abs(first).min() > 0 < np.abs(top).min()
    for kernel in hidden:
        x = np.random.default_rng(0).normal(size=(2, 4, 4, kernel.shape[2])).astype("float32")
        y = np.asarray(keras.ops.conv(x, kernel, padding="same"))
        np.testing.assert_allclose(y[..., : x.shape[-1]], x, atol=1e-6)
        assert y.std((0, 1, 2)).min() > 0
    assert not resolve(50_000, (32, 32), overrides={"arch": "mobilenet_v4"}).identity_start


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"learning_rate": 0.006}, ("muon", 0.006, 0.4)),
        ({"weight_decay": 1e-4}, ("muon", 0.006, 1e-4)),
        ({"optimizer": "nesterov", "learning_rate": 0.1}, ("nesterov", 0.1, 5e-4)),
        ({"optimizer": "sgd"}, ("sgd", 0.2, 5e-4)),
        ({"optimizer": "adamw"}, ("adamw", 0.004, 0.025)),
        ({"optimizer": "muon", "learning_rate": 0.01}, ("muon", 0.01, 0.4)),
        ({"batch_size": 64}, ("muon", 0.003, 0.4)),
    ],
)
def test_the_rate_follows_the_optimizer_and_never_chooses_it(given, expected):
    recipe = resolve(50_000, (32, 32), overrides=given)
    found = (recipe.optimizer, recipe.learning_rate, recipe.weight_decay)
    assert found == pytest.approx(expected)
