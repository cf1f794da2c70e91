"""rocAL's C API in Python, with its names, arguments and enums. docs/porting.md is the guide.

from rocal_torch.compat import *
"""

# ruff: noqa: F403
from ._compat.context import *
from ._compat.core import *
from ._compat.cropping import *
from ._compat.enums import *
from ._compat.info import *
from ._compat.loaders import *
from ._compat.meta_data import *
from ._compat.parameters import *
from ._compat.resizing import *
from ._compat.structs import *
from ._compat.tensors import *
from ._compat.transfer import *
