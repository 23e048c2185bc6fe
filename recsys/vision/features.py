"""A frozen backbone's features, kept by each image's content so that later commands skip the backbone."""

import hashlib
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from recsys.errors import InputError
from recsys.progress import stage, track
from recsys.vision.backbone import Backbone, Pixels
from recsys.vision.images import Images

CACHE = "image-features-1.sqlite"
_BLOCK = 32


@torch.no_grad()
def image_features(backbone: Backbone, images: Images, cache: Path, *, fill: bool) -> Tensor:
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
                    features[rows] = backbone(Pixels()(images.pixels(rows).to(device))).cpu().numpy()
                    if fill:
                        made = ((keys[row], features[row].tobytes()) for row in rows)
                        with store:
                            store.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", made)
    except sqlite3.DatabaseError as error:
        raise InputError(f"{cache}: the cache cannot be used ({error}). Delete it, or set --home.") from None
    return torch.from_numpy(features).float()
