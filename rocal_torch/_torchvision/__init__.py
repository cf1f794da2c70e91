"""Reads torchvision's datasets and transforms, without importing it or changing them."""

from ..decoding import chain
from .own_chains import with_translations

chain.translator = with_translations
