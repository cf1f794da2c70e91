"""Lazy PIL images, and the graph of operations that they record.

May import `_core`, `_deferred.graph`, `_deferred.recorder`, `_deferred.self_check`,
`_deferred.sources` and `_deferred.stand_ins`.
"""
