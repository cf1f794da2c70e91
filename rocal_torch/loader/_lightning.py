"""What Lightning needs beyond a DataLoader's attributes. It is never imported from here."""

import functools
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ..values.errors import ArgumentError, StateError, warn_once
from ..values.machine import world
from ._sampler_epoch import is_sharded


def is_called_by_trainer() -> bool:
    """By the Trainer's own handling of loaders, and not by the user's code in one of its hooks."""
    callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(None))
    return not {"_state_dicts", "_load_state_dicts", "_set_sampler_epoch"}.isdisjoint(callers)


def excuse_for_trainer(error: StateError) -> None:
    """A Trainer saves and restores every loader unasked, which must not end a run."""
    if not is_called_by_trainer():
        raise error
    warn_once(f"a resumed epoch starts from its beginning, as under torch's DataLoader. {error}")


def check_sized_for_trainer(loader: Any) -> None:
    if is_called_by_trainer() and loader._is_resumable:
        try:
            len(loader)
        except (TypeError, NotImplementedError):
            raise StateError(
                "Lightning reads ahead of a sampler without __len__. Add that."
            ) from None


def keep_order_when_rebuilt(loader: Any) -> None:
    """Lightning rebuilds loaders to predict or to overfit, and then redoes these calls on them.

    It knows no order for an iterable dataset, so it would drop the samplers and leave `shuffle`.
    """
    samplers = {name: vars(loader)[name] for name in ("sampler", "batch_sampler")}
    vars(loader)["__pl_attrs_record"] = [((samplers,), _order_by)]


def _order_by(loader: Any, samplers: dict[str, Any]) -> None:
    loader.shuffle = loader._schedule.shuffle = False
    loader._order_by(**samplers)


def adapt_lightning(ours: type) -> None:
    for trainer, fabric in [
        ("lightning.pytorch", "lightning.fabric"),
        ("pytorch_lightning", "lightning_fabric"),
    ]:
        for adapt, module, name in [
            (_adapt_sharding, f"{trainer}.trainer.connectors.data_connector", "_DataConnector"),
            (_adapt_sharding, f"{fabric}.fabric", "Fabric"),
            (_adapt_wrapper, f"{fabric}.wrappers", "_FabricDataLoader"),
        ]:
            if (kind := getattr(sys.modules.get(module), name, None)) is not None:
                adapt(kind, ours)


@functools.cache
def _adapt_sharding(kind: Any, ours: type) -> None:
    """Lightning shards a user's sampler, but not beside an iterable dataset, which ours are."""
    original = getattr(kind, "_requires_distributed_sampler", None)

    def requires(self: Any, dataloader: Any) -> bool:
        assert original is not None
        if original(self, dataloader):
            return True
        if isinstance(dataloader, ours) and _would_repeat_on_ranks(dataloader):
            map_style = types.SimpleNamespace(sampler=vars(dataloader)["sampler"], dataset=None)
            if original(self, map_style):
                raise ArgumentError(
                    "Lightning cannot shard a sampler over this dataset, so all ranks would load "
                    "the same samples. Give the loader Subset(dataset, range(len(dataset))), "
                    "which it can shard. If the sampler shards, pass use_distributed_sampler=False."
                )
        return False

    if original is not None:
        kind._requires_distributed_sampler = requires


def _would_repeat_on_ranks(loader: Any) -> bool:
    sampling = loader._schedule and loader._schedule.sampling
    return bool(sampling) and world().ranks > 1 and not is_sharded(sampling.sampler)


@functools.cache
def _adapt_wrapper(wrapper: Any, ours: type) -> None:
    """Fabric's wrapper hides the loader, which it may have rebuilt, and counts epochs from 0."""
    adapted, original = type(wrapper.__name__, (_Wrapper, wrapper), {}), wrapper.__init__

    @functools.wraps(original)
    def construct(self: Any, *arguments: Any, **keywords: Any) -> None:
        original(self, *arguments, **keywords)
        if type(self) is wrapper and isinstance(self._dataloader, ours):
            self.__class__ = adapted

    wrapper.__init__ = construct


class _Wrapper:
    _dataloader: Any
    _num_iter_calls: int
    _calls_left = 0  # to tell if the user has set Fabric's count

    def __iter__(self) -> Iterator[Any]:
        if self._num_iter_calls == self._calls_left:
            self._num_iter_calls = self._dataloader._next_epoch(self._num_iter_calls)
        self._calls_left = self._num_iter_calls + 1
        yield from super().__iter__()  # type: ignore[misc]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__bases__[1], (self._dataloader, vars(self)["_device"])

    def state_dict(self) -> Any:
        return self._dataloader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._dataloader.load_state_dict(state)

    def __getattr__(self, name: str) -> Any:
        if name not in ("set_epoch", "explain", "stats", "close"):
            raise AttributeError(name)
        return getattr(self._dataloader, name)
