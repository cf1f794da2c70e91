"""Tar archives in WebDataset's convention."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from typing_extensions import Unpack

from ..decoding.samples import Samples
from ..native import _host
from ..values.errors import ArgumentError, one_of, warn_once
from ..values.index import Entries, Index
from ._base import FIELDS, AnyTransform, ImageOptions
from ._indexing import Format, index_of
from ._listing import EXTENSIONS, Paths
from ._record_files import record_files
from ._records import RecordDataset
from ._tar_indexes import ARCHIVES, as_listed_in

_USUAL_LABEL, _USUAL_LABEL_ENDINGS = "cls", (".cls", ".class", ".label")
_HAS_ONLY_A_LABEL = 2


class WebDataset(RecordDataset):
    """Tar shards, plain or gzipped, in which neighbours with one base name form a sample.

    Args:
        path: a file, a folder, a pattern such as "train-{000..146}.tar", or a list of these.
        image_key: the image's extension. By default, the one member that is an image.
        label_key: the extension of the member that holds the label as text, or None.
        members: further extensions. Each becomes a field of that name, with a list of bytes.
        missing: a sample that lacks any of these is an "error", is left out ("skip"), or gets
            the label -1 and no bytes ("empty"). It always needs its image.
        index: index files, one for each archive, as DALI's wds2idx writes them. They choose among
            the samples, and are not needed otherwise.

    `Dataset` describes the other arguments.
    """

    def __init__(
        self,
        path: Paths,
        *,
        transform: AnyTransform = None,
        image_key: str | None = None,
        label_key: str | None = _USUAL_LABEL,
        members: Sequence[str] = (),
        missing: Literal["error", "skip", "empty"] = "error",
        index: Paths | None = None,
        **options: Unpack[ImageOptions],
    ) -> None:
        super().__init__(transform, **options)
        one_of("missing", missing, ("error", "skip", "empty"))
        if isinstance(members, str) or not isinstance(members, Sequence):
            raise ArgumentError(f'members must be a list such as ["json"], not {members!r}.')
        self._members = tuple(map(_extension, members))
        if taken := set(self._members) & set(FIELDS):
            raise ArgumentError(f"The member {taken.pop()!r} has the name of one of our fields.")
        self.fields += self._members
        image, label = ("" if key is None else _extension(key) for key in (image_key, label_key))
        files = record_files(path, lambda name: name.lower().endswith(ARCHIVES), "tar archives")
        labels = _USUAL_LABEL_ENDINGS if label == _USUAL_LABEL else (label,) * bool(label)
        found = index_of(files, Format("tar", (image, EXTENSIONS, labels, self._members)))
        found = found if index is None else as_listed_in(found, index)
        self._open(self._with_members(found, label, missing, path))

    def _with_members(self, index: Index, label: str, missing: str, path: Paths) -> Index:
        lacking = {}
        has_label = index.entries["labelled"] | (index.entries["incomplete"] == _HAS_ONLY_A_LABEL)
        if label and (label != _USUAL_LABEL or has_label.any()):
            lacking[label] = index.entries["labelled"] == 0
        sizes = np.ones((len(index), len(self._members)), np.int64)
        sizes[index.sound] = _member_entries(index, index.sound, len(self._members))["size"]
        lacking |= {name: sizes[:, i] == 0 for i, name in enumerate(self._members)}
        left_out = np.any([np.zeros(len(index)), *lacking.values()], axis=0) & index.sound
        left_out |= index.entries["incomplete"] != 0
        if missing == "skip" and not left_out.all():  # if all do, an error must say what they lack
            if left_out.any():
                warn_once(f"{left_out.sum()} samples in {path} lack a member, and are left out.")
            index, lacking = index.select(~left_out), {}
        for name, records in lacking.items() if missing != "empty" else ():
            index = index.failing(
                records,
                f"has no {name!r} member next to its image. "
                'Pass missing="skip" or "empty" if that is expected',
            )
        return index

    def field(self, name: str, samples: Samples) -> Any:
        workspace, index = samples.workspace, self.store.index
        entries = _member_entries(index, samples.indices, len(self._members))
        entries = entries[:, self._members.index(name)].copy()
        entries["file"] = index.entries["file"][samples.indices]
        with workspace.report.during("read"):
            busy = workspace.report.watch(len(entries), samples.place_of)
            fetched = self.store.fetch(workspace.pool, entries, busy)
        samples.problems |= {i: why for i, why in enumerate(fetched) if isinstance(why, str)}
        samples.raise_problems()
        return fetched


def _member_entries(index: Index, sound_records: Any, count: int) -> Entries:
    """[records, members]. A member that is missing has the size 0."""
    firsts = index.extras.starts[sound_records] // _host.ENTRY.itemsize
    entries: Entries = index.extras.data.view(_host.ENTRY)[firsts[:, None] + np.arange(count)]
    return entries


def _extension(given: Any) -> str:
    if not isinstance(given, str) or not given.lstrip("."):
        raise ArgumentError(f'A member is named by its extension, such as "json", not {given!r}.')
    return given.lstrip(".").lower()
