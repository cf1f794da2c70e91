"""The torch functions that lazy tensors record. Importing this package registers them.

A handler takes the function's own arguments, and raises one of `NOT_RECORDED` to decline the call.

May import `_deferred.images`, `_deferred.recorder` and `_deferred.tensors`.
"""

from . import copies, creation, elementwise, joining, views

__all__ = ["copies", "creation", "elementwise", "joining", "views"]
