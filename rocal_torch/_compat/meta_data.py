"""Label readers, and what can be asked about the current batch's samples."""

import os
from typing import Any

import numpy as np
import torch

from ..datasets._label_list import read_label_list
from ..datasets._labelling import Labelling
from ..datasets._listing import Path
from ..datasets._tree import Tree
from ..values.arrays import Ints
from ..values.errors import ArgumentError, whole_number
from .buffers import Buffer, in_use, writable, write_ints
from .context import RocalContext, engine_of
from .enums import RocalOutputMemType
from .failures import Failure, Journal, reported
from .tensors import RocalMetaData, RocalTensor, RocalTensorList

__all__ = [
    "rocalCreateLabelReader",
    "rocalCreateTextFileBasedLabelReader",
    "rocalGetImageLabels",
    "rocalGetImageName",
    "rocalGetImageNameLen",
    "rocalGetImageSizes",
    "rocalGetOneHotImageLabels",
    "rocalGetROIImageSizes",
]


@reported(builds=True)
def rocalCreateLabelReader(
    rocal_context: RocalContext | None, source_path: Path, file_list_path: Path = ""
) -> RocalMetaData | None:
    """Labels images by their class folder, or else by a list of paths and labels."""
    return _add_reader(rocal_context, file_list_path or source_path, is_list=bool(file_list_path))


@reported(builds=True)
def rocalCreateTextFileBasedLabelReader(
    rocal_context: RocalContext | None, source_path: Path
) -> RocalMetaData | None:
    """Labels images by a text file with a path and a label on each line."""
    return _add_reader(rocal_context, source_path, is_list=True)


@reported()
def rocalGetImageLabels(rocal_context: RocalContext | None) -> RocalTensorList | None:
    """An int32 tensor for each sample, on the CPU. The first one's `buffer()` spans the batch."""
    labels, journal = _label_tensor(rocal_context), engine_of(rocal_context).journal
    return RocalTensorList(journal, len(labels), lambda i: _entry(journal, labels, i))


@reported()
def rocalGetOneHotImageLabels(
    rocal_context: RocalContext | None,
    buf: Buffer,
    numOfClasses: int,
    output_mem_type: RocalOutputMemType,
) -> None:
    """Writes int32 [batch, numOfClasses], in which label k sets column k."""
    labels, classes = _labels(rocal_context), whole_number("numOfClasses", numOfClasses, least=1)
    if (outside := (labels < 0) | (labels >= classes)).any():
        sample = int(outside.argmax())
        raise ArgumentError(
            f"{_paths(rocal_context)[sample]} has the label {labels[sample]}, but "
            f"numOfClasses={classes} allows 0 to {classes - 1}."
        )
    rows = writable("buf", buf, len(labels) * classes, torch.int32, output_mem_type)
    columns = in_use(engine_of(rocal_context).batch.labels).to(rows.device)
    rows.view(-1, classes).zero_().scatter_(1, columns[:, None], 1)


@reported(0)
def rocalGetImageNameLen(rocal_context: RocalContext | None, buf: Buffer) -> int:
    """Writes the bytes in each sample's name as int32, and returns their sum."""
    lengths = [len(name) for name in _names(rocal_context)]
    write_ints("buf", buf, lengths)
    return sum(lengths)


@reported()
def rocalGetImageName(rocal_context: RocalContext | None, buf: Buffer) -> None:
    """Writes the samples' base names back to back, with no separator and no terminator."""
    text = torch.frombuffer(bytearray().join(_names(rocal_context)), dtype=torch.uint8)
    writable("buf", buf, len(text), torch.uint8, also=torch.int8).copy_(text)


@reported()
def rocalGetImageSizes(rocal_context: RocalContext | None, buf: Buffer) -> None:
    """Writes each image's width and height as it is stored, as int32."""
    write_ints("buf", buf, np.stack(engine_of(rocal_context).batch.stored_sizes, 1))


@reported()
def rocalGetROIImageSizes(rocal_context: RocalContext | None, buf: Buffer) -> None:
    """Writes each image's width and height in the first output, as int32."""
    write_ints("buf", buf, np.stack(engine_of(rocal_context).batch.canvases[0].sizes, 1))


def _add_reader(context: Any, path: Path, is_list: bool) -> RocalMetaData:
    engine = engine_of(context)
    blueprint, journal = engine.unverified, engine.journal
    if blueprint.labelling is not None:
        raise Failure("The context has a label reader already.")
    if is_list:
        blueprint.labelling = Labelling.of(str(path), read_label_list(path))
    else:
        blueprint.labelling = Labelling(str(path), tree := Tree.read(path))
        tree.announce_numbering()
    current = RocalTensorList(
        journal, blueprint.batch_size, lambda i: _entry(journal, _label_tensor(context), i)
    )
    return RocalMetaData(journal, 1, lambda _: current)


def _entry(journal: Journal, values: torch.Tensor, index: int) -> RocalTensor:
    return RocalTensor(journal, values[index : index + 1], span=values[index:])


def _labels(context: Any) -> Ints:
    engine = engine_of(context)
    if engine.blueprint.labelling is None:
        raise Failure("The context has no labels. Call rocalCreateLabelReader before rocalVerify.")
    return engine.runner.graph.dataset.targets[engine.batch.step.indices]


def _label_tensor(context: Any) -> torch.Tensor:
    return torch.from_numpy(_labels(context).astype(np.int32))


def _paths(context: Any) -> list[str]:
    engine = engine_of(context)
    return [engine.runner.graph.dataset.paths[i] for i in engine.batch.step.indices.tolist()]


def _names(context: Any) -> list[bytes]:
    return [os.fsencode(os.path.basename(path)) for path in _paths(context)]
