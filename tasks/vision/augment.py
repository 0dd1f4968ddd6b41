"""Paper 2, eqs 1-4: crop, rotate and flip, for a whole batch in one resampling."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .options import VisionOptions


def augment(images: Tensor, options: VisionOptions) -> Tensor:
    """Each image gets its own draw."""
    count, _, height, width = images.shape
    draws = torch.rand(count, 7, device=images.device)
    angle, kept = (2 * draws[:, 0] - 1) * math.radians(options.rotate), 1 - options.crop * draws[:, 1:3]
    chances = [0.5 * (options.flip in ("both", way)) for way in ("horizontal", "vertical")]
    flips = torch.stack([1 - 2 * (draws[:, 3 + axis] < chance) for axis, chance in enumerate(chances)], dim=1)
    cos, sin = angle.cos(), angle.sin()
    turn = torch.stack([cos, -sin * height / width, sin * width / height, cos], dim=1).view(count, 2, 2)
    shift = (1 - kept) * (2 * draws[:, 5:] - 1)
    grid = functional.affine_grid(
        torch.cat([turn * (kept * flips)[:, None], shift[..., None]], dim=2), list(images.shape), align_corners=False
    )
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
