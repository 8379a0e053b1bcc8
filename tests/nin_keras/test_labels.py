import pytest

from nin_keras import InputError, Labels
from nin_keras.labels import own_or_given


def test_lists_and_tuples_make_the_same_labels():
    assert {Labels(["a", "b"], ["A", "B"])} == {Labels(("a", "b"), ("A", "B"))}


def test_names_may_repeat_and_ids_may_not():
    assert Labels.from_names(["crane", "crane"]) == Labels(("0", "1"), ("crane", "crane"))
    with pytest.raises(InputError, match="'a' is repeated"):
        Labels(("a", "a"), ("A", "B"))


@pytest.mark.parametrize("line_break", ["\r\n", *"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"])
def test_a_labels_file_has_one_line_for_each_class_and_names_its_own_model(line_break):
    own = Labels.from_names([f"a{line_break}b", line_break, f" c{line_break}", "d"])
    lines = [line.strip() for line in own.as_lines().splitlines()]
    assert lines == ["a b", repr(line_break), "c", "d"]
    assert own_or_given(own, Labels.from_names(lines), "The model") is own
    with pytest.raises(InputError, match="its own class names"):
        own_or_given(own, Labels.from_names(lines[::-1]), "The model")
