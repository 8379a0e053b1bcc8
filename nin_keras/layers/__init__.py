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
from nin_keras.layers.self_attention import SelfAttention as SelfAttention
from nin_keras.layers.token_dense import TokenDense as TokenDense
from nin_keras.layers.token_normalization import TokenNormalization as TokenNormalization
from nin_keras.layers.tokens import Tokens as Tokens
from nin_keras.layers.universal_inverted_bottleneck import UniversalInvertedBottleneck
from nin_keras.layers.zca_whitening import ZCAWhitening

# The public ones. The others are here for the blueprints, which take their layers by name.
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
