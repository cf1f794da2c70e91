"""The library functions that are redirected while the user's data code runs.

A patch records its call if it gets a lazy value, or if it opens an image on a recording thread.
Otherwise it calls the library's own function.

May import `_deferred.graph`, `_deferred.images`, `_deferred.other_formats`, `_deferred.recorder`,
`_deferred.self_check`, `_deferred.sources`, `_deferred.tensors` and `_redirect`.
"""

from . import hugging_face, pillow, torchvision
from .registry import PatchSet

OPENING = PatchSet([*pillow.OPENING, *torchvision.OPENING])
OPERATING = PatchSet([*pillow.OPERATING, *torchvision.OPERATING, *hugging_face.OPERATING])
