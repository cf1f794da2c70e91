"""Takes a batch that holds lazy tensors from the user's data code to the thread that replays it."""

import ctypes
import functools
import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from .._core.workspace import Workspace
from .recipe import RecipeBuilder
from .recorder import NOT_RECORDED, Notes
from .replay import Ingredients, replay
from .shared_memory import SharedSlots, SlotWriter
from .sources import JpegSource, contents_of
from .structure import Path, map_tensors
from .tensors.lazy import LazyTensor

# A larger tensor takes torch's route. Passing its file descriptor costs about as much as this copy.
_MAX_COPIED_BYTES = 256 << 10

Blob = bytes | tuple[int, int]  # bytes, or their start and end in the shared memory


class Replayed(NamedTuple):
    batch: Any
    tensors: list[torch.Tensor]  # those of the batch that were lazy


# Puts the replayed tensors in the batch. It may replace them in the list, by those of a subclass.
Assemble = Callable[[list[torch.Tensor]], Any]


class Parcel(Protocol):
    """A batch that has yet to be replayed."""

    def open(self, slots: SharedSlots | None, pins: bool) -> tuple[Ingredients, Assemble]: ...


def unpack(
    parcels: Sequence[Parcel], slots: SharedSlots | None, pins: bool, workspace: Workspace
) -> list[Replayed]:
    """Replays batches. With `pins`, their CPU tensors end up in pinned memory."""
    opened = [parcel.open(slots, pins) for parcel in parcels]
    results = replay([ingredients for ingredients, _ in opened], workspace)
    if pins and workspace.device.type == "cpu":
        results = [[tensor.pin_memory() for tensor in tensors] for tensors in results]
    return [Replayed(assemble(t), t) for (_, assemble), t in zip(opened, results, strict=True)]


def _add_to_recipe(builder: RecipeBuilder, tensor: LazyTensor) -> int | None:
    """Returns the tensor's number in the recipe, or None if it does not depend on a lazy image."""
    try:
        expression = tensor.expression()
    except NOT_RECORDED:  # it has become real, or is a view that only torch can take
        return None
    return builder.add(expression, tensor.strides) if expression.has_pixels else None


def _as_class(tensor: torch.Tensor, cls: type[torch.Tensor]) -> torch.Tensor:
    return tensor if cls is torch.Tensor else tensor.as_subclass(cls)


class LocalParcel:
    """A batch that was recorded in this process. Nothing in it is copied or pickled."""

    def __init__(self, batch: Any) -> None:
        self._builder = RecipeBuilder()
        self._numbers: dict[int, int] = {}  # by the id of each lazy tensor
        self.batch = map_tensors(batch, self._collect)

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def _collect(self, path: Path, tensor: torch.Tensor) -> torch.Tensor:
        if not isinstance(tensor, LazyTensor):
            return tensor
        if (number := _add_to_recipe(self._builder, tensor)) is None:
            return tensor.materialized()
        self._numbers[id(tensor)] = number
        return tensor

    def open(self, slots: SharedSlots | None, pins: bool) -> tuple[Ingredients, Assemble]:
        builder = self._builder
        items = contents_of(builder.sources)
        if constants := bytearray(builder.constant_bytes):
            builder.write_constants(constants)
        ingredients = Ingredients(builder.recipe(), items, memoryview(constants))
        return ingredients, functools.partial(self._assemble, pins)

    def _assemble(self, pins: bool, replayed: list[torch.Tensor]) -> Any:
        def replace(path: Path, tensor: torch.Tensor) -> torch.Tensor:
            if not isinstance(tensor, LazyTensor):
                return tensor.pin_memory() if pins and tensor.is_cpu else tensor
            number = self._numbers[id(tensor)]
            replayed[number] = _as_class(replayed[number], tensor.real_class)
            return replayed[number]

        return map_tensors(self.batch, replace)


@dataclass
class WorkerParcel:
    """A batch from a worker. Nearly all of it lies in a slot of the shared memory.

    Attributes:
        contents: the pickled recipe, sources, constants and batch.
        others: the batch's tensors that torch sends in its own way.
        images: the number of sources.
        output_bytes: the memory that the replayed images will take.
    """

    slot: int | None
    contents: Blob
    others: list[torch.Tensor]
    images: int
    output_bytes: int

    def open(self, slots: SharedSlots | None, pins: bool) -> tuple[Ingredients, Assemble]:
        memory = slots.memory if slots else memoryview(b"")

        def bytes_of(blobs: list[Any]) -> list[Any]:
            return [memory[blob[0] : blob[1]] if type(blob) is tuple else blob for blob in blobs]

        recipe, blobs, shapes, batch = pickle.loads(bytes_of([self.contents])[0])
        *sources, constants = bytes_of(blobs)
        for i, shape in shapes.items():
            sources[i] = np.frombuffer(sources[i], np.uint8).reshape(shape)
        assemble = functools.partial(_unpickled, batch, self.others, pins)
        return Ingredients(recipe, sources, constants), assemble


@dataclass
class Message:
    """What a worker sends in place of a batch, once it has opened an image."""

    notes: Notes
    batch: Any = None  # if nothing in it is deferred
    parcel: WorkerParcel | None = None

    def pin_memory(self) -> "Message":
        """torch's pinning thread calls this."""
        self.batch = pin_memory(self.batch)
        if self.parcel:
            self.parcel.others = pin_memory(self.parcel.others)
        return self


def pack(batch: Any, writer: SlotWriter | None) -> tuple[Any, WorkerParcel | None]:
    """In a worker, returns a parcel if the batch has deferred images, and else the real batch."""
    pickler = _BatchPickler(file := io.BytesIO())
    pickler.dump(batch)
    if not (builder := pickler.builder):
        return map_tensors(batch, _materialized), None

    def store(size: int, write: Callable[[memoryview], None]) -> Blob:
        if not size:
            return b""
        if writer is None or (memory := writer.reserve(size)) is None:
            write(memory := memoryview(bytearray(size)))
            return bytes(memory)
        write(memory)
        start = writer.commit()
        return start, start + size

    def store_copy(data: bytes | memoryview) -> Blob:
        return store(len(data), lambda memory: memory.__setitem__(slice(None), data))

    sources: list[Blob] = []
    shapes: dict[int, tuple[int, ...]] = {}  # of the sources that are arrays
    for source in builder.sources:
        if not isinstance(source, JpegSource):
            shapes[len(sources)] = source.pixels.shape
            sources.append(store_copy(source.pixels.data.cast("B")))
        elif writer and source.place and source.place[0] == writer.batch:
            sources.append((source.place[1], source.place[1] + len(source.data)))
        else:
            sources.append(store_copy(source.data))
    constants = store(builder.constant_bytes, builder.write_constants)
    recipe = builder.recipe()
    contents = store_copy(
        pickle.dumps((recipe, [*sources, constants], shapes, file.getvalue()), -1)
    )
    slot = writer.slot if writer else None
    return None, WorkerParcel(slot, contents, pickler.others, len(sources), recipe.output_bytes)


def _materialized(path: Path, tensor: torch.Tensor) -> torch.Tensor:
    return tensor.materialized() if isinstance(tensor, LazyTensor) else tensor


def _replayed_tensor(number: int, cls: type[torch.Tensor]) -> None:
    """Stands for a tensor in a pickle. `_BatchUnpickler` substitutes its own function."""


def _other_tensor(number: int) -> None:
    """Likewise."""


def _copied_tensor(
    data: bytes, dtype: torch.dtype, shape: tuple[int, ...], pins: bool = False
) -> torch.Tensor:
    tensor = torch.empty(shape, dtype=dtype, device="cpu", pin_memory=pins)
    (ctypes.c_char * len(data)).from_address(tensor.data_ptr()).raw = data
    return tensor


def _is_cheap_to_copy(tensor: torch.Tensor) -> bool:
    """Whether its bytes say all about it, and are few."""
    is_plain = type(tensor) is torch.Tensor and not (tensor.requires_grad or vars(tensor))
    is_dense = tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested
    if not (is_plain and is_dense) or tensor.is_quantized or tensor.is_conj() or tensor.is_neg():
        return False
    return tensor.is_contiguous() and 0 < tensor.nbytes <= _MAX_COPIED_BYTES


class _BatchPickler(ForkingPickler):
    """Pickles a batch as torch's queue would, apart from its tensors."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.builder = RecipeBuilder()
        self.others: list[torch.Tensor] = []

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return NotImplemented
        if isinstance(value, LazyTensor):
            if (number := _add_to_recipe(self.builder, value)) is not None:
                return _replayed_tensor, (number, value.real_class)
            value = value.materialized()
        if _is_cheap_to_copy(value):
            data = ctypes.string_at(value.data_ptr(), value.nbytes)
            return _copied_tensor, (data, value.dtype, tuple(value.shape))
        self.others.append(value)
        return _other_tensor, (len(self.others) - 1,)


class _BatchUnpickler(pickle.Unpickler):
    substitutes: dict[str, Callable[..., torch.Tensor]]

    def find_class(self, module: str, name: str) -> Any:
        return self.substitutes[name] if module == __name__ else super().find_class(module, name)


def _unpickled(
    batch: bytes, others: list[torch.Tensor], pins: bool, replayed: list[torch.Tensor]
) -> Any:
    def replayed_tensor(number: int, cls: type[torch.Tensor]) -> torch.Tensor:
        replayed[number] = _as_class(replayed[number], cls)
        return replayed[number]

    unpickler = _BatchUnpickler(io.BytesIO(batch))
    unpickler.substitutes = {
        _replayed_tensor.__name__: replayed_tensor,
        _other_tensor.__name__: others.__getitem__,
        _copied_tensor.__name__: functools.partial(_copied_tensor, pins=pins),
    }
    return unpickler.load()
