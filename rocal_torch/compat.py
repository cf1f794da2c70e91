"""rocAL's C API in Python, with its names, arguments and enums. docs/porting.md is the guide.

from rocal_torch.compat import *
"""

# ruff: noqa: F403
from ._compat.anchors import *
from ._compat.arithmetic import *
from ._compat.arranging import *
from ._compat.array_loaders import *
from ._compat.audio import *
from ._compat.box_crops import *
from ._compat.clip_loaders import *
from ._compat.coco_loaders import *
from ._compat.colouring import *
from ._compat.context import *
from ._compat.core import *
from ._compat.crop_resizing import *
from ._compat.cropping import *
from ._compat.effects import *
from ._compat.enums import *
from ._compat.external import *
from ._compat.file_loaders import *
from ._compat.flipping import *
from ._compat.info import *
from ._compat.lmdb_loaders import *
from ._compat.meta_data import *
from ._compat.meta_readers import *
from ._compat.objects import *
from ._compat.parameters import *
from ._compat.record_loaders import *
from ._compat.resizing import *
from ._compat.structs import *
from ._compat.tensors import *
from ._compat.tfrecord_loaders import *
from ._compat.transfer import *
from ._compat.warping import *
