import unicodedata

import numpy as np
import pytest

from nin_keras.errors import InputError
from nin_keras.evaluation.matching import match_classes
from nin_keras.imagenet import imagenet_labels
from nin_keras.labels import Labels

BIRD, MACHINE = "n02012849", "n03126707"
CRANES = Labels((BIRD, MACHINE, "n01440764"), ("crane", "crane", "tench"))


def named(*names):
    return Labels.from_names(names)


def matched(source, model):
    positions = match_classes(source, model)
    return [positions[index] for index in range(len(source))]


@pytest.mark.parametrize("seed", range(5))
def test_any_subset_of_imagenet_in_any_order_finds_its_outputs(seed):
    model = imagenet_labels()
    chosen = np.random.default_rng(seed).permutation(1000)[:300].tolist()
    assert matched(named(*(model.ids[index] for index in chosen)), model) == chosen


@pytest.mark.parametrize(
    ("in_data", "in_model"),
    [
        ("Great_White_Shark", "great white shark"),
        ("sea  lion ", "sea_lion"),
        (unicodedata.normalize("NFD", "Crème brûlée"), "crème brûlée"),
        (unicodedata.normalize("NFD", "がっこう"), "がっこう"),
        ("STRASSE", "Straße"),
        ("ΓΆΤΟΣ", "γάτος"),
    ],
)
def test_spellings_of_one_name_match(in_data, in_model):
    assert matched(named(in_data), named("other", in_model)) == [1]
    assert matched(named(in_data), Labels(("0", "1"), ("other", in_model))) == [1]


@pytest.mark.parametrize("folder", [MACHINE, MACHINE.upper(), f"{MACHINE}-crane", f"{MACHINE} x"])
def test_a_wordnet_id_tells_namesakes_apart(folder):
    assert matched(named(folder), CRANES) == [1]


def test_an_exact_spelling_wins_over_a_loose_one():
    assert matched(named("polish", "Polish"), named("Polish", "polish", "x")) == [1, 0]


def test_a_name_that_fits_two_classes_is_refused_with_their_ids():
    with pytest.raises(InputError, match=f"'crane'.*ambiguous.*{BIRD}.*{MACHINE}"):
        matched(named("crane"), CRANES)


def test_the_same_list_of_names_may_repeat_one():
    assert matched(CRANES, Labels(("0", "1", "2"), CRANES.names)) == [0, 1, 2]


def test_a_shared_name_does_not_join_different_wordnet_ids():
    with pytest.raises(InputError, match="does not know"):
        matched(Labels((BIRD,), ("crane",)), Labels((MACHINE,), ("crane",)))


def test_numbered_lists_in_different_orders_match_by_name():
    numbers = ("0", "1")
    assert matched(Labels(numbers, ("cat", "dog")), Labels(numbers, ("dog", "cat"))) == [1, 0]


def test_folders_named_by_number_match_class_ids():
    assert matched(named("1", "0"), Labels(("0", "1"), ("cat", "dog"))) == [1, 0]


def test_two_classes_cannot_share_an_output():
    with pytest.raises(InputError, match=r"'Cat', 'cat'.*both match"):
        matched(named("Cat", "cat"), named("cat", "dog"))


def test_an_unknown_class_is_named_with_its_nearest_spelling():
    with pytest.raises(InputError, match=r"does not know 1 .*'rose'.*Is 'rose' its 'roses'"):
        matched(named("daisy", "rose"), named("daisy", "roses"))


def test_only_a_class_called_unknown_matches_the_added_one_unless_foreign_ones_may():
    model = named("cat", "dog").with_unknown()
    assert matched(named("UNKNOWN", "dog", "unknown"), model) == [2, 1, 2]
    assert matched(named("dog", "cat").with_unknown(), model) == [1, 0, 2]
    assert matched(named("unknown"), named("Unknown", "cat").with_unknown()) == [0]
    assert match_classes(named("car", "cat"), model, allow_foreign=True) == {0: 2, 1: 0}
    with pytest.raises(InputError, match=r"'car'\. Its classes are 'cat', 'dog'\."):
        matched(named("car"), model)
    with pytest.raises(InputError, match="does not know"):
        matched(model, named("cat", "dog", "unknown"))


def test_a_model_without_names_is_told_to_get_some():
    with pytest.raises(InputError, match="`labels`"):
        matched(named("cat"), named("0", "1"))


def test_the_error_stays_short_with_many_classes():
    with pytest.raises(InputError, match="995 more") as raised:
        matched(imagenet_labels(), named("a", "b"))
    assert len(str(raised.value)) < 600
