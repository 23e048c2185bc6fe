"""Reading the images that a table names."""

import io
from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from recsys.classify.settings import RowSettings
from recsys.errors import InputError
from recsys.io.tables import Table
from recsys.vision.layout import IMAGE, image_paths

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")


class ImageFiles:
    def __init__(self, table: Table, settings: RowSettings, side: int) -> None:
        self.table, self.side = table, side
        self.paths = image_paths(table, settings.images)
        absent = np.array([not path.is_file() for path in self.paths], bool)
        table.refuse(
            absent,
            IMAGE,
            f"is no file in {settings.images} ({absent.sum():,} of {len(absent):,} are not). "
            "Check --images, or remove the row.",
        )

    def __len__(self) -> int:
        return len(self.paths)

    def pixels(self, rows: Iterable[int]) -> Tensor:
        """[n, 3, side, side], as bytes. Each image is turned upright, scaled, and cropped to its centre."""
        return torch.from_numpy(np.stack([self._decode(row) for row in rows])).permute(0, 3, 1, 2)

    def _decode(self, row: int) -> np.ndarray:
        try:
            with Image.open(io.BytesIO(self.paths[row].read_bytes()), formats=_FORMATS) as file:
                file.draft("RGB", (2 * self.side, 2 * self.side))
                image = ImageOps.exif_transpose(file)
                if image.mode.startswith("I;16"):  # Converting would clip it to white.
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                return np.asarray(ImageOps.fit(image.convert("RGB"), (self.side, self.side)))
        except UnidentifiedImageError:
            raise self._unreadable(row, f"it is none of {', '.join(_FORMATS)}") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise self._unreadable(row, str(error).rstrip(".")) from None

    def _unreadable(self, row: int, reason: str) -> InputError:
        complaint = f"is not a readable image ({reason}). Replace {self.paths[row]}, or remove the row."
        return self.table.error(row, IMAGE, complaint)
