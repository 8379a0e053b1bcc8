"""The papers' layers. All take `[batch, height, width, channels]`, on any Keras back end."""

from nin_keras.layers.auxiliary_head import AuxiliaryHead
from nin_keras.layers.global_average_pooling_head import GlobalAveragePoolingHead
from nin_keras.layers.global_contrast_normalization import GlobalContrastNormalization
from nin_keras.layers.inception import Inception
from nin_keras.layers.local_contrast_normalization import LocalContrastNormalization
from nin_keras.layers.local_response_normalization import LocalResponseNormalization
from nin_keras.layers.maxout_conv import MaxoutConv
from nin_keras.layers.mlp_conv import MLPConv
from nin_keras.layers.naive_inception import NaiveInception
from nin_keras.layers.universal_inverted_bottleneck import UniversalInvertedBottleneck
from nin_keras.layers.zca_whitening import ZCAWhitening

__all__ = [
    "AuxiliaryHead",
    "GlobalAveragePoolingHead",
    "GlobalContrastNormalization",
    "Inception",
    "LocalContrastNormalization",
    "LocalResponseNormalization",
    "MLPConv",
    "MaxoutConv",
    "NaiveInception",
    "UniversalInvertedBottleneck",
    "ZCAWhitening",
]
