"""Which pixels the sensitive features depend on, and which the non-sensitive ones do."""

import io
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from recsys.classify.model import Classifier
from recsys.classify.networks import append_group
from recsys.classify.settings import RowSettings
from recsys.fairness.network import classify
from recsys.io.tables import Table
from recsys.report.document import Picture, Section
from recsys.vision.images import ImageFiles
from recsys.vision.inputs import ImageInputs
from recsys.vision.layout import IMAGE


def saliency(classifier: Classifier, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """|∂/∂pixel| of the group as z_a shows it, then of the label as z_y does: [n, side, side], up to 1."""
    if not isinstance(classifier.inputs, ImageInputs):
        raise TypeError("only images have pixels")
    pixels = pixels.float().requires_grad_()
    x = classifier.inputs.from_pixels(pixels)
    x = append_group(x, torch.full((len(x),), -1)) if classifier.takes_group else x
    of_group, of_label = [], []
    for network in classifier.rule.networks:
        z_y, z_a = network.features(x)
        # The likeliest group's probability rounds to 1 and has no gradient, so use the sum of the others.
        of_group.append(network.group_chances(z_a).sort(dim=1).values[:, :-1].sum())
        of_label.append(classify(network.g, z_y, z_a.detach()).sum())
    sensitive, other = (
        _smoothed(torch.autograd.grad(torch.stack(parts).sum(), pixels, retain_graph=True)[0])
        for parts in (of_group, of_label)
    )
    return sensitive, other


def _smoothed(gradient: Tensor) -> Tensor:
    """Blurred, because a ResNet's strides make the raw gradient speckled."""
    size, reach = gradient.abs().sum(dim=1, keepdim=True), gradient.shape[-1] // 32
    for _ in range(2):
        size = F.avg_pool2d(size, 2 * reach + 1, stride=1, padding=reach, count_include_pad=False)
    return (size / size.amax(dim=(2, 3), keepdim=True).clamp(min=1e-30)).squeeze(1)


def strip(maps: Sequence[Tensor], pixels: Tensor | None = None) -> bytes:
    """A PNG of the maps side by side, black to red to white. Any image goes first, and under them."""
    panels = [(3 * one[None] ** 1.5 - torch.arange(3)[:, None, None]).clamp(0, 1) * 255 for one in maps]
    if pixels is not None:
        grey = pixels.float().mean(dim=0)
        panels = [pixels.float(), *(0.7 * panel + 0.3 * grey for panel in panels)]
    picture = io.BytesIO()
    Image.fromarray(torch.cat(panels, dim=2).permute(1, 2, 0).numpy().astype(np.uint8)).save(picture, "PNG")
    return picture.getvalue()


def saliency_section(
    classifier: Classifier, table: Table, settings: RowSettings, rows: Sequence[int]
) -> Section:
    if not isinstance(classifier.inputs, ImageInputs):
        raise TypeError("only images have pixels")
    pixels = ImageFiles(table, settings, classifier.inputs.side).pixels(rows)
    names = table.text(IMAGE)
    pictures = [
        Picture(names[row].as_py(), strip(maps, image))
        for row, image, *maps in zip(rows, pixels, *saliency(classifier, pixels), strict=True)
    ]
    how = (
        "Each strip of the HTML report shows, from the left: the image, the pixels from which the model "
        "reads the group, and those from which it reads the label. Brighter pixels matter more."
    )
    return Section("Saliency", [how, *pictures])
