import pytest

from nin_keras import NIN
from trainers.tasks.compression.distillation import distillation_recipe


@pytest.mark.parametrize(
    ("side", "stretch", "crop"), [(96, True, "frame"), (96, False, "area"), (28, True, "pad")]
)
def test_a_model_is_taught_on_the_views_that_it_will_get(side, stretch, crop):
    model = NIN(variant="small", width=0.1, input_shape=(side, side, 3), stretch=stretch)
    assert distillation_recipe({}, model, images=100, replicas=1).crop == crop
