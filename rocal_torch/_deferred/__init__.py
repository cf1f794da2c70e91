"""Deferred execution: the user's data code runs unchanged, on images that only record it.

While that code runs, `patches` make the libraries return the lazy values of `images` and `tensors`.
`recipe` turns a finished batch into flat arrays, `transport` takes them to the main process, and
`replay` computes the batch there. Whatever is not recorded is computed by the real library.

May import `_core`, `_decoders` and `_io`.
"""
