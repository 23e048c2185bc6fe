"""Images as the inputs of a classifier: a frozen backbone's features, or pixels for one that is trained."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from recsys.classify.networks import WIDTH
from recsys.classify.schema import StoredImageInputs
from recsys.classify.settings import ExampleSettings, RowSettings
from recsys.device import choose_device
from recsys.errors import InputError
from recsys.fairness.task import Batch, Plan
from recsys.io.columns import Column
from recsys.io.tables import Table
from recsys.progress import track
from recsys.vision.layout import image_column

try:
    from recsys.vision.backbone import CACHE, NormalisePixels, ResNetFeatures, image_features
    from recsys.vision.images import ImageFiles
except ModuleNotFoundError as error:
    raise InputError(f"Images need {error.name}, which is not installed. Install faircda[vision].") from None

MAX_PIXEL_BYTES = 16 << 30
_SAMPLE = 2000
_TUNING_RATE, _TUNING_BATCH = 5e-4, 48


class _Standardised(nn.Linear):
    """A linear layer on standardised features, scaled so that a step moves z alike at any width."""

    centre: Tensor
    scale: Tensor

    def __init__(self, centre: Tensor, deviation: Tensor) -> None:
        super().__init__(len(centre), WIDTH)
        self.register_buffer("centre", centre.clone())
        self.register_buffer("scale", 4 * len(centre) ** -0.5 / (deviation + 0.1 * deviation.mean() + 1e-6))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward((input - self.centre) * self.scale)


@dataclass(frozen=True)
class ImageInputs:
    backbone: ResNetFeatures
    side: int
    epochs: float | None = None
    """Of fine-tuning. None keeps the backbone frozen."""
    fills_cache: bool = False
    """Only `fit` writes the feature cache. A saved model reads it, so predicting leaves no file behind."""

    @classmethod
    def opened(cls, settings: ExampleSettings) -> Self:
        backbone = ResNetFeatures.pretrained(settings.backbone).to(choose_device("auto"))
        epochs = settings.fine_tune_epochs if settings.fine_tune else None
        return cls(backbone, settings.image_size, epochs, fills_cache=True)

    @classmethod
    def restored(cls, stored: StoredImageInputs, tensors: Mapping[str, Tensor]) -> Self:
        backbone = ResNetFeatures.blank(stored.backbone)
        if stored.epochs is None:
            backbone.load_state_dict(tensors)
        return cls(backbone.to(choose_device("auto")), stored.side, stored.epochs)

    def saved(self) -> tuple[StoredImageInputs, dict[str, Tensor]]:
        """A frozen backbone is saved here, so predicting downloads nothing. A tuned one is in the network."""
        stored = StoredImageInputs(backbone=self.backbone.shape, side=self.side, epochs=self.epochs)
        return stored, self.backbone.state_dict() if self.epochs is None else {}

    @property
    def device(self) -> torch.device:
        return torch.device("cpu") if self.epochs is None else choose_device("auto")

    def columns(self, settings: RowSettings) -> list[Column]:
        return [image_column(settings)]

    def encode(self, table: Table, settings: RowSettings) -> Tensor:
        images = ImageFiles(table, settings, self.side)
        if self.epochs is None:
            return image_features(self.backbone, images, settings.home / CACHE, fill=self.fills_cache)
        if (size := 3 * self.side**2 * len(images)) > MAX_PIXEL_BYTES:
            raise InputError(
                f"{table.source}: {len(images):,} images take {size >> 30} GiB, and the limit for "
                f"fine-tuning is {MAX_PIXEL_BYTES >> 30}. Use fewer at a time, or a smaller --image-size."
            )
        x = torch.empty((len(images), 3, self.side, self.side), dtype=torch.uint8, device=self.device)
        for row in track(range(len(images)), "reading images"):
            x[row] = images.pixels([row])[0]
        return x

    def from_pixels(self, pixels: Tensor) -> Tensor:
        """x, as a differentiable function of the pixels."""
        if self.epochs is not None:
            return pixels.to(self.device)
        features: Tensor = self.backbone(NormalisePixels()(pixels.to(choose_device("auto"))))
        return features.cpu()

    def encoders(self, rows: Batch) -> Callable[[], nn.Sequential]:
        if self.epochs is not None:
            return self._tunable
        deviation, centre = torch.std_mean(rows.x[:: len(rows.x) // _SAMPLE + 1], dim=0)
        return lambda: nn.Sequential(_Standardised(centre, deviation))

    def blank_encoder(self, weights: Mapping[str, Tensor]) -> nn.Sequential:
        if self.epochs is not None:
            return self._tunable()
        return nn.Sequential(_Standardised(*torch.ones(2, self.backbone.width)))

    def plan(self, n_rows: int) -> Plan | None:
        if self.epochs is None:
            return None
        return Plan(max(2, round(self.epochs * n_rows / _TUNING_BATCH)), _TUNING_RATE, _TUNING_BATCH, 0.05)

    def _tunable(self) -> nn.Sequential:
        return nn.Sequential(
            NormalisePixels(), copy.deepcopy(self.backbone), nn.Linear(self.backbone.width, WIDTH)
        )
