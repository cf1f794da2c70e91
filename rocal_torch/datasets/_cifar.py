"""CIFAR-10's binary files."""

import os
from contextlib import suppress
from pathlib import Path

from typing_extensions import Unpack

from ..values.errors import ArgumentError
from ._base import AnyTransform, ImageOptions
from ._indexing import Format, index_of
from ._listing import Paths
from ._record_files import record_files
from ._records import RecordDataset

_TRAINING = b"data_batch"


class CIFAR10(RecordDataset):
    """The binary version of CIFAR-10.

    Args:
        path: a .bin file, their folder or the one above it, a pattern, or a list of these.
        prefix: keeps the files whose names hold it, such as "test". By default a folder with both
            sets gives the training set.

    `Dataset` describes the other arguments.
    """

    def __init__(
        self,
        path: Paths,
        prefix: str | None = None,
        *,
        transform: AnyTransform = None,
        **options: Unpack[ImageOptions],
    ) -> None:
        super().__init__(transform, **options)
        if not isinstance(prefix, str | None):
            raise ArgumentError(f'prefix must be text such as "test", not {prefix!r}.')
        what = ".bin files, which the binary version of CIFAR-10 has"
        files = record_files(path, lambda name: name.lower().endswith(b".bin"), what, descends=True)
        names = [os.path.basename(file) for file in files]
        wanted = os.fsencode(prefix or "")
        one_folder = isinstance(path, str | os.PathLike) and os.path.isdir(os.path.expanduser(path))
        if prefix is None and one_folder and any(name.startswith(_TRAINING) for name in names):
            wanted = _TRAINING
        if not (files := [file for file in files if wanted in os.path.basename(file)]):
            raise ArgumentError(
                f"No name in {path} holds prefix={prefix!r}: {list(map(os.fsdecode, names[:9]))}."
            )
        self._open(index_of(files, Format("cifar10")))
        with suppress(OSError):
            listing = Path(os.fsdecode(files[0])).with_name("batches.meta.txt")
            self.classes = listing.read_text("utf-8-sig", "replace").split()
