"""A pretrained ResNet as a function from pixels to features, and a cache of them keyed by image content."""

import hashlib
import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoConfig, ResNetConfig, ResNetModel
from transformers.utils import logging

from recsys.errors import InputError
from recsys.progress import stage, track
from recsys.vision.images import ImageFiles

_SHAPE = (
    "embedding_size",
    "hidden_sizes",
    "depths",
    "layer_type",
    "hidden_act",
    "downsample_in_first_stage",
    "downsample_in_bottleneck",
)
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""ImageNet's, by channel."""
_GRID = 3
CACHE = "image-features-1.sqlite"
_BLOCK = 32


class NormalisePixels(nn.Module):
    """Bytes, [n, 3, side, side], to the scale that the backbone was trained on."""

    def forward(self, x: Tensor) -> Tensor:
        mean, deviation = (
            255 * torch.tensor(one, device=x.device)[:, None, None] for one in (_MEAN, _DEVIATION)
        )
        return ((x - mean) / deviation).contiguous(memory_format=torch.channels_last)


class ResNetFeatures(nn.Module):
    """The last stage averaged over the image, and the stage before it over a coarse grid.

    The grid keeps the position that a global average loses, which matters for a local trait such as a smile.
    """

    def __init__(self, resnet: ResNetModel) -> None:
        super().__init__()
        self.resnet: Any = nn.Module.to(resnet, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.shape = {name: getattr(resnet.config, name) for name in _SHAPE}
        *_, before, last = self.shape["hidden_sizes"]
        self.width: int = last + _GRID**2 * before

    @classmethod
    def pretrained(cls, name: str) -> Self:
        logging.set_verbosity_error()  # Otherwise it warns that the ImageNet head is unused.
        logging.disable_progress_bar()
        try:
            config = AutoConfig.from_pretrained(name)
            if not isinstance(config, ResNetConfig):
                raise ValueError(f"it is a {config.model_type} model")
            return cls(ResNetModel.from_pretrained(name, config=config, use_safetensors=True)).eval()
        except (OSError, ValueError) as error:
            place = "in that folder" if Path(name).is_dir() else "of that name can be downloaded"
            raise InputError(
                f"--backbone is {name!r}, and no ResNet {place} ({str(error).splitlines()[0].rstrip('.')}). "
                "Give a ResNet's name on Hugging Face, or a folder with config.json and model.safetensors."
            ) from None

    @classmethod
    def blank(cls, shape: Mapping[str, Any]) -> Self:
        return cls(ResNetModel(ResNetConfig(**shape))).eval()

    def digest(self) -> bytes:
        digest = hashlib.blake2b(repr((self.shape, _GRID)).encode())
        for value in self.state_dict().values():
            digest.update(value.cpu().contiguous().numpy().tobytes())
        return digest.digest()

    def forward(self, x: Tensor) -> Tensor:
        *_, before, last = self.resnet(x, output_hidden_states=True).hidden_states
        return torch.cat([last.mean(dim=(2, 3)), F.adaptive_avg_pool2d(before, _GRID).flatten(1)], dim=1)


@torch.no_grad()
def image_features(backbone: ResNetFeatures, images: ImageFiles, cache: Path, *, fill: bool) -> Tensor:
    """[n, backbone.width]. They are rounded to half precision whether or not they were cached."""
    device = next(backbone.parameters()).device
    features = np.empty((len(images), backbone.width), np.float16)
    salt = backbone.digest() + images.side.to_bytes(2)
    keys = [hashlib.blake2b(salt + path.read_bytes(), digest_size=20).digest() for path in images.paths]
    if fill:
        cache.parent.mkdir(parents=True, exist_ok=True)
    try:
        # An empty name opens a database that is discarded on closing.
        name = cache if fill or os.access(cache, os.R_OK) else ""
        with closing(sqlite3.connect(name, timeout=60)) as store:
            store.execute("PRAGMA synchronous = NORMAL")
            store.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
            new = []
            for row, key in enumerate(keys):
                if found := store.execute("SELECT vector FROM features WHERE key = ?", (key,)).fetchone():
                    features[row] = np.frombuffer(found[0], np.float16)
                else:
                    new.append(row)
            with stage(f"features of {len(images):,} images, {len(images) - len(new):,} of them cached"):
                for start in track(range(0, len(new), _BLOCK), "image features"):
                    rows = new[start : start + _BLOCK]
                    features[rows] = backbone(NormalisePixels()(images.pixels(rows).to(device))).cpu().numpy()
                    if fill:
                        made = ((keys[row], features[row].tobytes()) for row in rows)
                        with store:
                            store.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", made)
    except sqlite3.DatabaseError as error:
        raise InputError(f"{cache}: the cache cannot be used ({error}). Delete it, or set --home.") from None
    return torch.from_numpy(features).float()
