"""Loads any PyTorch dataset with torch's own iterators, and replays the images that they defer.

May import `_deferred`, `_loader` and `_sampling`.
"""
