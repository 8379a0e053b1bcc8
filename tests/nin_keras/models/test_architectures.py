"""What must hold of every entry in the table, and of one that is added to it."""

from dataclasses import dataclass

import keras
import numpy as np
import pytest

from nin_keras import NIN, GoogLeNet, InputError, Labels
from nin_keras.detection.networks import DenseDetector
from nin_keras.detection.networks.detector import tapped_stages
from nin_keras.models import cost_table, load_classifier
from nin_keras.models.backbones import ARCHITECTURES, Architecture, Stage
from nin_keras.models.backbones.blueprint import Blueprint, layout_field
from nin_keras.models.build import build_classifier, rebuilt
from nin_keras.models.parts import wiring_of
from nin_keras.models.restore import stored_network

LABELS = Labels.from_names("ab")
IMAGES = np.random.default_rng(0).uniform(0, 255, (2, 32, 32, 3)).astype("float32")


def assert_same_weights(first, second):
    for ours, theirs in zip(first.get_weights(), second.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


# A transformer's stages give tokens and not maps: see test_dinov2.py.
@pytest.mark.parametrize("name", [n for n, a in ARCHITECTURES.items() if not a.is_transformer])
def test_an_entry_has_true_stages_and_comes_back_from_its_file(name, tmp_path):
    architecture, path = ARCHITECTURES[name], tmp_path / "net.weights.h5"
    model = build_classifier(architecture, labels=LABELS, width=0.05, input_shape=(256, 256, 3))
    outputs = [model.get_layer(stage.layer).output for stage in architecture.stages]
    # Unpadded windows lose a few pixels.
    strides = [round(np.log2(256 / output.shape[1])) for output in outputs]
    assert [2**power for power in strides] == [stage.stride for stage in architecture.stages]
    places = [model.layers.index(model.get_layer(stage.layer)) for stage in architecture.stages]
    assert places == sorted(set(places))
    last = {stage.stride: x.shape for stage, x in zip(architecture.stages, outputs, strict=True)}
    assert {stride: maps.shape for stride, maps in wiring_of(model).pyramid.items()} == last

    model.save_weights(path)
    stored = stored_network(path)
    assert (stored.arch, stored.input_shape) == (name, (256, 256, 3))
    again = build_classifier(architecture, weights=path, **stored.layout)
    assert_same_weights(again, model)
    assert (model.has_new_top, again.has_new_top) == (True, False)


@pytest.mark.parametrize("name", [n for n, a in ARCHITECTURES.items() if a.takes("last_module")])
def test_the_cost_shares_are_the_networks(name):
    rows = cost_table(build_classifier(ARCHITECTURES[name])).rows
    spent = np.cumsum([row.multiply_adds for row in rows])
    fractions = {row.name: total / spent[-1] for row, total in zip(rows, spent, strict=True)}
    *cuts, last = ARCHITECTURES[name].stages
    for stage in cuts:
        assert stage.cost_share == pytest.approx(fractions[stage.layer], abs=0.01)
    assert last.cost_share == 1  # it keeps the whole top


def test_naive_modules_come_back_from_their_file(tmp_path):
    model = GoogLeNet(naive=True, last_module="3a", width=0.05, input_shape=(16, 16, 3), classes=2)
    model.save(tmp_path / "net.keras")
    stored = stored_network(tmp_path / "net.keras")
    again = build_classifier(
        ARCHITECTURES[stored.arch], weights=tmp_path / "net.keras", **stored.layout
    )
    assert_same_weights(again, model)
    assert not load_classifier(tmp_path / "net.keras").has_new_top


@pytest.mark.parametrize("file", ["own.keras", "own.weights.h5"])
def test_a_users_own_model_is_no_entry_and_is_pointed_to_model(file, tmp_path):
    own, path = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Dense(2)]), tmp_path / file
    own.save(path) if file.endswith(".keras") else own.save_weights(path)
    assert stored_network(path) is None
    with pytest.raises(InputError, match=r"another network.*`model`") as refusal:
        GoogLeNet(weights=path, last_module="3a", width=0.05)
    assert "conv1" not in str(refusal.value)


def test_a_plain_model_whose_layers_fit_by_name_loads(tmp_path):
    model = NIN(variant="small", width=0.1)
    keras.Model(model.input, model.output).save_weights(tmp_path / "plain.weights.h5")
    assert_same_weights(
        NIN(variant="small", width=0.1, weights=tmp_path / "plain.weights.h5"), model
    )


def test_published_weights_record_no_network():
    assert stored_network("imagenet") is None


@pytest.mark.parametrize(
    ("last_module", "taps"), [(None, "3b 4e 5b"), ("3a", "3a"), ("4b", "3b 4b"), ("5a", "3b 4e 5a")]
)
def test_a_detector_taps_the_last_stage_at_each_stride(last_module, taps):
    assert [stage.name for stage in tapped_stages("googlenet", last_module)] == taps.split()


def test_a_detector_refuses_a_backbone_without_coarse_stages():
    with pytest.raises(InputError, match=r"stride of 16.*`arch=nin`.*googlenet"):
        DenseDetector(LABELS, 64, arch="nin")


# In no alphabetical order.
STAGES = tuple(Stage(name, name, 2**n) for n, name in enumerate(["stem", "low", "mid", "high"], 1))


@dataclass(frozen=True, kw_only=True)
class StridedBlueprint(Blueprint):
    builder = "Strided"

    last_module: str = layout_field("high")

    def backbone(self, layers, x):
        for stage in STRIDED.stages_to(self.last_module):
            x = layers.MLPConv(self.scaled(4), 3, 2, name=stage.layer, **self.block_options())(x)
            yield stage.stride, x


STRIDED = Architecture(StridedBlueprint, 32, STAGES)


class TestANewEntry:
    @pytest.fixture(autouse=True)
    def listed(self, monkeypatch):
        monkeypatch.setitem(ARCHITECTURES, "strided", STRIDED)

    def test_is_rebuilt_with_changes(self):
        model = build_classifier(
            STRIDED, labels=LABELS, batch_norm="synchronized", crop_fraction=0.9
        )
        copy = rebuilt(model, batch_norm=True)
        assert copy.builder_arguments == model.builder_arguments | {"batch_norm": True}
        assert_same_weights(copy, model)

    def test_is_cut_by_the_position_of_its_stages(self, tmp_path):
        path = tmp_path / "net.keras"
        build_classifier(STRIDED, last_module="mid").save(path)
        assert stored_network(path).layout["last_module"] == "mid"
        assert build_classifier(STRIDED, weights=path, last_module="stem").has_new_top
        with pytest.raises(InputError, match="`last_module=mid`"):
            build_classifier(STRIDED, weights=path)

    def test_makes_a_detector(self):
        boxes, scores = DenseDetector(LABELS, 32, arch="strided", width=0.5)(IMAGES)
        assert (boxes.shape, scores.shape) == ((2, 16, 4), (2, 16, 2))
