"""Lazy tensors, and the expressions that they record.

May import `_deferred.graph`, `_deferred.images` and `_deferred.recorder`.
"""
