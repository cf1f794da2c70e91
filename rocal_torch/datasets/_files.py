"""Datasets with one image file for each sample."""

import glob
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..decoding.encoded import EncodedImages
from ..decoding.workspace import Workspace
from ..values.arrays import Ints
from ..values.colour import Colour
from ..values.errors import ArgumentError, warn_once
from ..values.machine import ShardArgument
from ..values.paths import PathTable
from ._base import Dataset
from ._listing import EXTENSIONS, absolute, expand, images_below, list_folder

Path = str | os.PathLike[str]


class FileDataset(Dataset):
    paths: PathTable
    classes: list[str] | None = None
    colour = Colour.RGB

    def read(self, indices: Ints, workspace: Workspace) -> EncodedImages:
        return EncodedImages(self.paths, indices, workspace, self.colour)

    def fingerprint(self) -> str:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        return hashlib.sha256(self.paths.names.data).hexdigest()[:16]

    def location(self) -> str:
        return os.fsdecode(self.paths.root)

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes or [])}

    def __add__(self, other: Any) -> "ImageFiles":  # type: ignore[override]
        if not isinstance(other, FileDataset):
            raise ArgumentError(f"{type(self).__name__} cannot be joined with {type(other)}.")
        for name in ("transform", "shuffle", "seed", "shard"):
            if getattr(self, name) != getattr(other, name):
                raise ArgumentError(f"Datasets must have the same {name} to be joined.")
        if self.classes and other.classes and self.classes != other.classes:
            raise ArgumentError(
                "These datasets number their classes differently. Give both the same classes=[...]."
            )
        joined = ImageFiles(
            [part.paths[i] for part in (self, other) for i in range(len(part))],
            np.concatenate([self.targets, other.targets]),
            self.transform,
            shuffle=self.shuffle,
            seed=self.seed,
            shard=self.shard,
        )
        joined.classes = self.classes or other.classes
        return joined


class ListedFiles(FileDataset):
    """Files that have been found and labelled already."""

    def __init__(self, paths: PathTable, labels: Ints, colour: Colour) -> None:
        self.paths, self.colour = paths, colour
        super().__init__(labels, None, False, None, None)


class ImageFolder(FileDataset):
    """A folder for each class, with torchvision's order and labels.

    Args:
        root: holds the class folders. Hidden ones are not classes.
        classes: their names in the order of their labels, such as the training set's `classes`.
            By default, the folders' names, sorted.

    `Dataset` describes the other arguments.
    """

    classes: list[str]

    def __init__(
        self,
        root: Path,
        transform: Callable[..., Any] | None = None,
        *,
        classes: Sequence[str] | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        shard: ShardArgument = "auto",
    ) -> None:
        self.root = root
        top = absolute(root)
        folders, loose = list_folder(top)
        if not folders:
            found = "images but no class folders" if loose else "no class folders"
            raise ArgumentError(
                f"{root} holds {found}. ImageFolder reads root/class/image.jpg; "
                "for a flat folder, use ImageFiles."
            )
        if loose:
            warn_once(f"{len(loose)} images directly in {root} have no class, and are left out.")
        self.classes, labels = _number_classes([os.fsdecode(name) for name in folders], classes)
        counts = []

        def names() -> Iterator[bytes]:
            for folder in folders:
                images = images_below(os.path.join(top, folder))
                if not images and classes is None:
                    raise ArgumentError(
                        f"The class folder {os.path.join(root, os.fsdecode(folder))} holds no "
                        f"images ({b' '.join(EXTENSIONS).decode()}). Remove it, or list the "
                        "classes in classes=[...]."
                    )
                counts.append(len(images))
                yield from (folder + b"/" + image for image in images)

        self.paths = PathTable.build(top, names())
        if not len(self.paths):
            raise ArgumentError(f"The class folders of {root} hold no images.")
        super().__init__(np.repeat(labels, counts), transform, shuffle, seed, shard)


class ImageFiles(FileDataset):
    """Any image files.

    Args:
        paths: a file, a folder, a pattern such as "photos/**/*.jpg", or a list of these.
        labels: an integer or a class name for each file. By default, -1.
        classes: where labels are names, those in the order of their numbers. By default, sorted.

    `Dataset` describes the other arguments.
    """

    def __init__(
        self,
        paths: Path | Iterable[Path],
        labels: Any = None,
        transform: Callable[..., Any] | None = None,
        *,
        classes: Sequence[str] | None = None,
        shuffle: bool = False,
        seed: int | None = None,
        shard: ShardArgument = "auto",
    ) -> None:
        if isinstance(paths, str | bytes) or not isinstance(paths, Iterable):
            files = expand(absolute(paths))
        else:
            files = [file for path in paths for file in _files_of(absolute(path))]
        if not files:
            raise ArgumentError("ImageFiles got an empty list of paths.")
        self.paths = PathTable.of_absolute(files)

        try:
            given = np.array(labels.tolist() if hasattr(labels, "tolist") else labels)
        except ValueError as error:
            raise ArgumentError(f"labels must hold one value for each file: {error}") from error
        given = np.full(len(files), -1) if labels is None else given
        if given.shape != (len(files),) or given.dtype.kind not in "iubU":
            raise ArgumentError(
                f"labels must hold an integer or a class name for each of the {len(files)} files, "
                f"but is {given.dtype} of shape {list(given.shape)}."
            )
        if given.dtype.kind == "U":
            names, inverse = np.unique(given, return_inverse=True)
            self.classes, numbers = _number_classes(names.tolist(), classes)
            given = numbers[inverse]
        elif classes is not None:
            self.classes = list(classes)
        super().__init__(given.astype(np.int64), transform, shuffle, seed, shard)


def _files_of(path: bytes) -> list[bytes]:
    """Spares a long list of plain image files a system call for each."""
    plain = path.lower().endswith(EXTENSIONS) and not glob.has_magic(path)
    return [path] if plain else expand(path)


def _number_classes(found: list[str], classes: Sequence[str] | None) -> tuple[list[str], Ints]:
    """All the classes, and the label of each name in `found`."""
    names = list(found if classes is None else classes)
    labels = {name: label for label, name in enumerate(names)}
    if len(labels) < len(names):
        raise ArgumentError("classes holds a name twice.")
    if unknown := [name for name in found if name not in labels]:
        raise ArgumentError(f"The data has classes that are not in classes=: {unknown[:5]}.")
    return names, np.array([labels[name] for name in found], np.int64)
