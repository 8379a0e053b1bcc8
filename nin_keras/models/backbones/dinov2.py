"""DINOv2's small vision transformer (Oquab et al., 2023)."""

from dataclasses import dataclass
from typing import Any

from nin_keras.layers.composite import LayerSet
from nin_keras.models.backbones.architecture import Architecture, Stage
from nin_keras.models.backbones.blueprint import Blueprint, Wiring, layout_field
from nin_keras.models.heads import linear_head
from nin_keras.weights import pytorch
from nin_keras.weights.dinov2 import read_dinov2
from nin_keras.weights.download import HubFile
from nin_keras.weights.pretrained import Pretrained

PATCH = 14
# It was last trained at 518 px, and has a position for each of those patches.
GRID = 37
SMALL = {"blocks": 12, "channels": 384}
HEAD_CHANNELS = 64
EXPANSION = 4
POOL = "pool"
STAGES = (
    *(Stage(f"block{n}", f"block{n}", PATCH) for n in range(1, SMALL["blocks"] + 1)),
    Stage(POOL, POOL, PATCH),
)
FILE = HubFile(
    "facebook/dinov2-small",
    "model.safetensors",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
META = Pretrained(
    file=FILE,
    reader=read_dinov2,
    crop_fraction=224 / 256,
    licence="Trained without labels on LVD-142M by Meta AI, and released under Apache 2.0.",
    layout={},
    gentle_rate=0.1,
)


@dataclass(frozen=True, kw_only=True)
class DINOv2Blueprint(Blueprint):
    builder = "DINOv2"
    pixel_mean = pytorch.PIXEL_MEAN
    fixed = ("batch_norm", "width", "head", "initializer", "normalization")
    poolings = (*Blueprint.poolings, "token")

    blocks: int = layout_field(SMALL["blocks"])
    channels: int = layout_field(SMALL["channels"])

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_fixed_size("DINOv2")
        DINOV2.check_size(self.input_shape[0], self.input_shape[1], "input_shape")

    def wire(self, layers: LayerSet, x: Any) -> Wiring:
        """Wires the whole network, since the class token lies outside the maps."""
        rows, columns = (side // PATCH for side in self.input_shape[:2])
        x = layers.Conv2D(self.channels, PATCH, PATCH, name="patches")(x)
        # The sums of the blocks stay in float32, or 16 bits would lose what each one adds.
        x = layers.Tokens(GRID, dtype="float32", name="tokens")(x)
        for stage in STAGES[: self.blocks]:
            x = self._block(layers, x, stage.layer)
        tokens = layers.TokenNormalization(dtype="float32", name="norm")(x)
        x = layers.Cropping1D((1, 0), dtype="float32", name="patch_tokens")(tokens)
        maps = layers.Reshape((rows, columns, self.channels), dtype="float32", name="maps")(x)
        if not (self.include_top or self.pooling == "token"):
            return Wiring({PATCH: maps}, None, self.without_top(layers, maps))

        x = layers.Cropping1D((0, rows * columns), dtype="float32", name="first_token")(tokens)
        class_token = layers.Flatten(dtype="float32", name="class_token")(x)
        mean = layers.GlobalAveragePooling2D(dtype="float32", name="average_pool")(maps)
        pooled = layers.Concatenate(dtype="float32", name=POOL)([class_token, mean])
        if not self.include_top:
            return Wiring({PATCH: maps}, None, pooled)
        head = linear_head(layers, self.drop(layers, pooled, 0.0, "dropout"), self.classes)
        return Wiring({PATCH: maps}, head, head.logits)

    def _block(self, layers: LayerSet, tokens: Any, name: str) -> Any:
        x = layers.TokenNormalization(name=f"{name}_attention_norm")(tokens)
        parts = [
            layers.TokenDense(self.channels, use_bias=part != "key", name=f"{name}_{part}")(x)
            for part in ("query", "key", "value")
        ]
        x = layers.SelfAttention(self.channels // HEAD_CHANNELS, name=f"{name}_attention")(parts)
        x = layers.TokenDense(self.channels, name=f"{name}_merge")(x)
        tokens = layers.Add(dtype="float32", name=f"{name}_add")([tokens, x])
        x = layers.TokenNormalization(name=f"{name}_mlp_norm")(tokens)
        x = layers.TokenDense(EXPANSION * self.channels, "gelu", name=f"{name}_expand")(x)
        x = layers.TokenDense(self.channels, name=f"{name}_project")(x)
        return layers.Add(dtype="float32", name=name)([tokens, x])


DINOV2 = Architecture(
    DINOv2Blueprint,
    168,
    STAGES,
    pretrained={"lvd142m": META},
    arguments=SMALL,
    size_step=PATCH,
    is_transformer=True,
)
