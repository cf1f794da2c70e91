"""What an edit does to the places of objects."""

import numpy as np

from ..native import _host
from ..values.arrays import Ints
from ..values.edits import Edit, Kind
from .images import Images

_WARPS = (Kind.AFFINE, Kind.PERSPECTIVE, Kind.PIXEL_AFFINE)
_UNTRACEABLE = (Kind.MIX, Kind.FOLD, Kind.FISH_EYE, Kind.LENS, Kind.UNDISTORT)
_IS_WARP, _IS_UNTRACEABLE = (np.isin(list(Kind), kinds) for kinds in (_WARPS, _UNTRACEABLE))


def placed_after(
    edit: Edit, images: Images, widths: Ints, heights: Ints
) -> _host.Placements | None:
    """Of `images`, once the edit has given them these sizes. None if objects cannot follow it."""
    if images.placements is None or _IS_UNTRACEABLE[edit.kind].any():
        return None
    if not (warps := _IS_WARP[edit.kind]).any():
        return images.placements
    backward = np.zeros((len(images), 9))
    for i, value in enumerate(edit.values):
        backward[:, i] = np.where(warps, value, 0)
    backward[:, 8] = 1
    # Each kind counts from an origin of its own, and placements from the corner.
    centred, corner = edit.kind == Kind.AFFINE, np.where(edit.kind == Kind.PIXEL_AFFINE, 0.5, 0)
    x, y, source_x, source_y = (
        np.where(centred, side / 2, corner)
        for side in (widths, heights, images.widths, images.heights)
    )
    backward[:, 2] += source_x - backward[:, 0] * x - backward[:, 1] * y
    backward[:, 5] += source_y - backward[:, 3] * x - backward[:, 4] * y
    which = warps if edit.chosen is None else warps & edit.chosen
    return images.placements.warped(which, backward, widths, heights)
