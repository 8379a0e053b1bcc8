from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.models.model_file import first_cause
from nin_keras.models.sublayers import all_layers

HALF_PRECISION = ("mixed_float16", "mixed_bfloat16", "float16", "bfloat16")


def as_float32(model: keras.Model) -> keras.Model:
    """Returns a copy of `model` that computes in float32, or the model itself if it does."""
    is_mixed = any(layer.dtype_policy.name in HALF_PRECISION for layer in all_layers(model))
    return copy_of(model, float32=True) if is_mixed else model


def copy_of(model: keras.Model, float32: bool = False) -> Any:
    """Returns the same layers and weights in new variables, made under the current strategy."""
    classes = {type(layer).__name__: type(layer) for layer in all_layers(model)}
    # Layers that name no precision for their parts take the global one.
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32" if float32 else previous)
    try:
        config = keras.saving.serialize_keras_object(model) | {"compile_config": None}
        # Not a file: any code in the config comes from a model that is already running here.
        copy = keras.saving.deserialize_keras_object(
            _in_float32(config) if float32 else config, classes, safe_mode=False
        )
    except (NotImplementedError, TypeError, ValueError) as error:
        cause = " ".join(str(first_cause(error)).split())[:200]
        raise InputError(
            f"The model '{model.name}' cannot be copied from its config. Each layer of your own "
            "needs a `get_config`, and each function or other object must be registered with "
            f"keras.saving.register_keras_serializable. Keras says: {cause}"
        ) from error
    finally:
        keras.config.set_dtype_policy(previous)
    copy.set_weights(model.get_weights())
    return copy


def _in_float32(config: Any) -> Any:
    if isinstance(config, list | tuple):
        return type(config)(map(_in_float32, config))
    if not isinstance(config, dict):
        return config
    return {
        key: "float32" if key == "dtype" and _is_half(value) else _in_float32(value)
        for key, value in config.items()
    }


def _is_half(dtype: Any) -> bool:
    name = dtype.get("config", {}).get("name") if isinstance(dtype, dict) else dtype
    return name in HALF_PRECISION
