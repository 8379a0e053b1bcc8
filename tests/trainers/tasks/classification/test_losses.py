import keras
import pytest

from nin_keras import NIN, InputError
from trainers.tasks.classification.losses import loss_name, own_loss


class Own(keras.Loss):
    pass


def test_a_loss_is_recorded_by_its_settings_and_not_by_how_many_were_made():
    assert loss_name(Own()) == loss_name(Own())
    focal = keras.losses.CategoricalFocalCrossentropy
    assert loss_name(focal(gamma=1)) != loss_name(focal(gamma=2))


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_a_number_for_each_class_is_refused(classes):
    model = NIN(variant="small", width=0.1, classes=classes)
    with pytest.raises(InputError, match="one number for each image"):
        own_loss(lambda y, p: keras.ops.sum(y * p, axis=0), model)
