"""Learning from unlabelled photos. A small DINOv2 with random weights tells colours apart."""

import shutil

import keras
import numpy as np
import pytest
from PIL import Image
from scipy.special import expit, rel_entr, softmax

from nin_keras import NIN, Classifier, InputError
from nin_keras.data import load_dataset
from nin_keras.data.arrays import from_arrays
from nin_keras.data.dataset import pixel_hashes
from nin_keras.data.unlabelled import open_unlabelled
from nin_keras.evaluation.objectives import MULTI_LABEL, ONE_CLASS
from nin_keras.labels import Labels
from tests.nin_keras.weights.conftest import (  # noqa: F401
    dinov2_arrays,
    dinov2_file,
    timm_arrays,
    timm_file,
    use_tiny_dinov2,
)
from trainers import api
from trainers.engine.distribute.strategies import connect
from trainers.options.recipe import Recipe
from trainers.runs.split_record import SplitRecord
from trainers.tasks.classification.feeds import CachedFeed, Guidance, LiveFeed
from trainers.tasks.classification.losses import distillation
from trainers.tasks.classification.own_model import as_classifier
from trainers.tasks.classification.teaching.choice import ranked
from trainers.tasks.classification.teaching.familiarity import Familiarity
from trainers.tasks.classification.teaching.features import Extractor, Features, unit
from trainers.tasks.classification.teaching.lesson import Lesson

NAMES = ["red", "green", "blue"]
SHORT = {"width": 0.25, "batch_size": 12, "precision": "float32", "epochs": 2, "export": False}


def square(random, channels):
    pixels = random.integers(0, 150, (16, 16, 3), np.uint8)
    pixels[..., channels] += 100
    return pixels


def lesson_for(run, folder):
    """Returns the teacher's logits for each file of the folder that has any, by its name."""
    lesson, photos = Lesson.read(run.folder / "teacher.npz"), open_unlabelled(folder)
    covered = photos.take(np.flatnonzero(lesson.covers(photos)))
    names = (covered.name(row).rpartition("/")[2] for row in range(len(covered)))
    return dict(zip(names, lesson.logits_of(covered), strict=True))


@pytest.fixture(scope="module", autouse=True)
def _teacher(dinov2_file):  # noqa: F811
    with pytest.MonkeyPatch.context() as patch:
        use_tiny_dinov2(patch, dinov2_file)
        yield


@pytest.fixture(scope="module")
def heap(colours, tmp_path_factory):
    root, random = tmp_path_factory.mktemp("heap"), np.random.default_rng(1)
    for number in range(30):
        Image.fromarray(square(random, number % 3)).save(root / f"{NAMES[number % 3]}-{number}.png")
    Image.new("RGB", (40, 30), "white").save(root / "stray.png")
    shutil.copy(colours / "val/red/0.png", root / "scored.png")
    larger = Image.open(colours / "val/blue/1.png").resize((64, 64), Image.Resampling.LANCZOS)
    larger.save(root / "scored-larger.jpg", quality=98, subsampling=0)
    shutil.copy(colours / "train/red/0.png", root / "labelled.png")
    shutil.copy(root / "red-0.png", root / "red-again.png")
    return root


@pytest.fixture(scope="module")
def options(heap):
    return SHORT | {"unlabelled": heap, "teacher": "dinov2"}


@pytest.fixture(scope="module")
def run(colours, options, tmp_path_factory):
    return api.train(colours, output_dir=tmp_path_factory.mktemp("run"), **options)


def test_the_teacher_labels_new_photos_rightly_and_leaves_out_strays_and_copies(run, heap):
    taught, record = lesson_for(run, heap), run.metrics["teacher"]
    assert not {"stray.png", "scored.png", "scored-larger.jpg"} & taught.keys()
    assert (record["validation_copies"], record["other_copies"]) == (2, 2)
    assert record["used"] + record["unlike"] == 31
    assert record["used"] >= 27
    for name, logits in taught.items():
        assert name.replace("labelled", "red").startswith(run.model.labels.names[logits.argmax()])
    assert "The teacher is dinov2." in (run.folder / "report.html").read_text()


def test_an_epoch_has_both_kinds_and_scores_rest_on_true_labels(run):
    assert run.metrics["steps"] == 2 * -(-(72 + run.metrics["teacher"]["used"]) // 12)
    assert (run.metrics["data"]["train_images"], run.metrics["keras"]["images"]) == (72, 21)


def test_the_run_knows_that_it_trained_on_them(run, heap):
    record = SplitRecord.read(run.folder / "split.npz")
    assert len(record.inherited) == run.metrics["teacher"]["used"]
    assert np.isin(record.inherited, pixel_hashes(open_unlabelled(heap))).all()
    assert not np.isin(record.validation, record.trained).any()


def test_a_resume_is_exact_and_needs_no_teacher(run, colours, options, tmp_path, monkeypatch):
    monkeypatch.setattr(Extractor, "_compute", None)  # the cache has every photo's features
    api.train(colours, output_dir=tmp_path, on_epoch=lambda row: True, **options)
    monkeypatch.setattr(Extractor, "pretrained", None)
    resumed = api.train(colours, output_dir=tmp_path, **options).model
    for ours, theirs in zip(resumed.get_weights(), run.model.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_other_unlabelled_photos_are_another_run(run, colours, options, heap, tmp_path):
    fewer = shutil.copytree(heap, tmp_path / "heap", ignore=shutil.ignore_patterns("red-3.png"))
    with pytest.raises(InputError, match=r'(?s)unlabelled: "35 images.*accept_changed_data'):
        api.train(colours, output_dir=run.folder, **options | {"unlabelled": fewer})


def test_by_default_a_phones_network_competes_and_none_uses_no_photo(
    colours,
    heap,
    timm_file,  # noqa: F811
    monkeypatch,
    tmp_path,
):
    monkeypatch.setattr("nin_keras.weights.pretrained.Pretrained.path", lambda _: timm_file)
    given = SHORT | {"unlabelled": heap, "epochs": 1}
    record = api.train(colours, output_dir=tmp_path / "auto", **given).metrics["teacher"]
    names = [each["name"] for each in record["trials"]]
    assert sorted(names) == ["dinov2", "dinov2 and mobilenet_v4", "mobilenet_v4"]
    assert record["name"] == min(record["trials"], key=lambda each: each["loss"])["name"]
    alone = api.train(colours, output_dir=tmp_path / "none", teacher="none", **given).metrics
    assert ("teacher" in alone, alone["steps"]) == (False, 72 // 12)
    assert any("none is used" in each for each in alone["warnings"])


def test_the_student_learns_what_only_the_users_teacher_knows(colours, heap, tmp_path):
    """The labels are all but meaningless, and the teacher has its classes in another order."""
    images = keras.Input((16, 16, 3))
    means = keras.layers.GlobalAveragePooling2D()(images)
    scores = keras.layers.Dense(3, "softmax", kernel_initializer=keras.initializers.Identity(0.1))
    Classifier(images, scores(means), labels=NAMES).save(teacher := tmp_path / "teacher.keras")
    data = shutil.copytree(colours / "val", tmp_path / "data/val").parent
    for number, name in enumerate(NAMES):
        (data / "train" / name).mkdir(parents=True)
        shutil.copy(colours / f"train/{NAMES[number - 1]}/9.png", data / "train" / name)
    given = SHORT | {"unlabelled": heap, "teacher": teacher, "epochs": 8}
    run = api.train(data, output_dir=tmp_path / "run", **given)
    assert run.metrics["keras"]["top1"] > 0.9


def test_photos_of_other_things_do_not_lengthen_the_run(colours, heap, tmp_path, monkeypatch):
    monkeypatch.setattr(Familiarity, "__call__", lambda _, features: np.arange(len(features)) < 1)
    given = SHORT | {"unlabelled": heap, "teacher": "dinov2", "epochs": 1}
    assert api.train(colours, output_dir=tmp_path, **given).metrics["steps"] == 72 // 12 + 1


def test_a_few_labels_that_are_far_apart_still_keep_strays_out():
    random = np.random.default_rng(0)
    kinds = np.eye(400)[:12]
    photos = unit(kinds[np.arange(240) % 12] + random.normal(0, 0.04, (240, 400)))
    # Two photos of each of ten kinds, so that each one's second neighbour is a stranger.
    is_familiar = Familiarity(photos[[*range(10), *range(12, 22)]])
    assert is_familiar(photos).tolist() == [row % 12 < 10 for row in range(240)]


def test_features_are_cached_apart_for_each_range_of_input(colours):
    layers = [keras.Input((16, 16, 3)), keras.layers.GlobalAveragePooling2D()]
    model = keras.Sequential([*layers, keras.layers.Dense(3, "softmax")])
    photos = load_dataset(colours).validation
    means = np.stack(list(photos.photos())).mean((1, 2)) / 255
    for low in (0, -1):
        features = Features([Extractor("own", as_classifier(model, input_range=(low, 1)))])
        np.testing.assert_allclose(features(photos), unit(low + (1 - low) * means), atol=2e-3)


def test_arrays_with_several_labels_learn_from_a_folder(tmp_path):
    random = np.random.default_rng(0)
    shown = [[[0], [2], [0, 2], []][number % 4] for number in range(60)]
    images = np.stack([square(random, channels) for channels in shown])
    for number in range(48, 60):
        Image.fromarray(images[number]).save(tmp_path / f"{number}.png")
    data = images[:48], [[NAMES[channel] for channel in each] for each in shown[:48]]
    given = SHORT | {"unlabelled": tmp_path, "teacher": "dinov2", "epochs": 1}
    run = api.train(data, output_dir=tmp_path / "run", **given)
    taught = lesson_for(run, tmp_path)
    assert len(taught) >= 10
    for name, logits in taught.items():
        assert (logits > 0).tolist() == [x in shown[int(name[:2])] for x in (2, 0)]


@pytest.mark.parametrize("is_cached", [False, True])
def test_each_image_of_a_batch_comes_with_its_own_guidance(is_cached):
    shades = np.arange(20, dtype=np.uint8)
    data = from_arrays(np.tile(shades[:, None, None, None], (16, 16, 3)), shades % 2, 0.2, 0)
    own = np.float32([data.train.image(row)[0, 0, 0] for row in range(len(data.train))])
    model = NIN(variant="small", input_shape=(16, 16, 3), labels=data.labels, width=0.1)
    recipe = Recipe(arch="nin_small", batch_size=8, learning_rate=1, cached_views=2, balanced=True)
    feed = LiveFeed(model, data, recipe, connect("one_device"), 0, Guidance(own[:, None], -own))
    feed = CachedFeed(feed, model.layers[1].name) if is_cached else feed
    inputs, targets, logits, shares = (x.numpy() for x in next(iter(feed.training(3, 0, 1))))
    assert np.corrcoef(inputs[:, 0, 0, 0], logits[:, 0])[0, 1] > 0.9999
    np.testing.assert_array_equal(targets, logits[:, 0] % 2)
    np.testing.assert_array_equal(shares, -logits[:, 0])


def test_the_distillation_loss_is_hintons():
    teachers, logits = np.random.default_rng(0).normal(0, 3, (2, 5, 4)).astype(np.float32)
    wanted = 4 * rel_entr(softmax(teachers / 2, 1), softmax(logits / 2, 1)).sum(1)
    np.testing.assert_allclose(distillation(ONE_CLASS, teachers, logits), wanted, rtol=1e-4)
    p, q = expit(teachers / 2), expit(logits / 2)
    wanted = 4 * (rel_entr(p, q) + rel_entr(1 - p, 1 - q)).sum(1)
    np.testing.assert_allclose(distillation(MULTI_LABEL, teachers, logits), wanted, rtol=1e-4)


class Known:
    """Features that show only these classes, amid noise."""

    def __init__(self, name, classes):
        self.name, self.classes = name, classes

    def batches(self, photos):
        noise = np.random.default_rng(sum(self.classes)).normal(0, 0.15, (len(photos), 6))
        yield unit(np.hstack([photos.targets[:, None] == self.classes, noise, noise * 0 + 1]))


@pytest.mark.parametrize(
    ("first", "second", "best"),
    [([0, 1, 2], [7], "a"), ([7], [0, 1, 2], "b"), ([0], [1], "a and b")],
)
def test_cross_validation_picks_the_features_that_show_the_classes(colours, first, second, best):
    data = load_dataset(colours)
    trials = ranked([Known("a", first), Known("b", second)], data.train, data.labels, 0)
    assert trials[0].features.name in {best, "a and b"}
    assert trials[0].score > 0.95
    assert trials[-1].features.name != best
    assert trials[-1].score < 0.85


def test_one_photo_of_each_class_keeps_the_first_network(colours):
    photos = load_dataset(colours).train.sample(3)
    trials = ranked([Known("a", [7]), Known("b", [0, 1])], photos, Labels.from_names(NAMES), 0)
    assert (trials[0].features.name, trials[0].photos) == ("a", 0)


def test_mistakes_are_refused_before_anything_is_written(colours, heap, tmp_path):
    for given, message in (
        ({"unlabelled": tmp_path / "missing"}, "does not exist"),
        ({"unlabelled": tmp_path}, "not a folder with photos"),
        ({"unlabelled": colours}, "in the data already"),
        ({"unlabelled": heap, "teacher": "dino"}, "not one of auto, dinov2, none"),
    ):
        with pytest.raises(InputError, match=message):
            api.train(colours, output_dir=tmp_path / "run", **SHORT | given)
    assert not (tmp_path / "run").exists()
