"""Lazy tensors, and the expressions that they record.

May import `_deferred.graph`, `_deferred.images`, `_deferred.recorder` and `_deferred.stand_ins`.
"""
