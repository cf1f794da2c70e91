"""Replaces torchvision transforms with built-in operations that give the same pixels.

There are two entry points. `translated` is for a torchvision dataset's transform, which is
translated completely or not at all. `with_translations` is for a chain given to rocal_torch, in
which anything that cannot be translated is called one sample at a time. Both track the type that
the image would have at each step, because that selects torchvision's backend.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from ..._core.operations.base import Chain, Operation, walk
from ..._core.operations.user_code import EachSample, flatten, is_operation, name_of
from .._branching import BaseRandomApply, BaseRandomChoice, BaseRandomOrder, Branching
from .._misc import Normalize
from .equivalents import arguments_of
from .operations import Translated
from .rules import LEAF_RULES, Rule, Translation, for_each
from .sample_type import ImageType, SampleType, Unsupported, is_unpatched, loaded, version_of

_NATIVE_PIL = SampleType(ImageType.PIL, native=True)
_NATIVE_TENSOR = SampleType(ImageType.TENSOR, native=True)
_CALLED_METHODS = ("__call__", "forward", "transform", "make_params", "get_params")
_BRANCHING: dict[str, type[Branching]] = {
    "RandomApply": BaseRandomApply,
    "RandomChoice": BaseRandomChoice,
    "RandomOrder": BaseRandomOrder,
}


def translated(transform: Any, sample: SampleType) -> tuple[Chain, SampleType]:
    """Translates every step of a transform, and returns the chain and the type of its result.

    Raises `Unsupported` at the first step that cannot be translated.
    """
    chain: list[Operation] = []
    for step in _steps_of(transform, sample):
        translate = _adopt_native_step if isinstance(step, Operation) else _translate_step
        operations, sample = translate(step, sample)
        chain += operations
    return tuple(chain), sample


def with_translations(chain: Chain) -> Chain:
    """Replaces the torchvision transforms among the chain's `EachSample` operations.

    Consecutive callables that remain are merged into one `EachSample`.
    """
    if not any(isinstance(operation, EachSample) for operation in chain):
        return chain
    steps = list(_unwrapped(chain))
    result: list[Operation] = []
    while steps:
        # Native images are tensors, but steps that lead up to ToTensor were written for PIL images.
        prefix, converted_to = _translate_prefix(steps, _after(result, _NATIVE_PIL))
        if converted_to is not ImageType.TENSOR:
            prefix, _ = _translate_prefix(steps, _after(result, _NATIVE_TENSOR))
        result += prefix
        del steps[: len(prefix)]
        # An unknown callable may return anything, so the callables after it are not translated.
        if unknown := tuple(itertools.takewhile(lambda step: not is_operation(step), steps)):
            result.append(EachSample(unknown))
        del steps[: len(unknown)]
    return tuple(result)


def _unwrapped(chain: Chain) -> Iterator[Any]:
    """Yields the chain's operations, with each `EachSample` replaced by the steps inside it."""
    for operation in chain:
        if not isinstance(operation, EachSample):
            yield operation
            continue
        for function in operation.functions:
            for step in _steps_of(function, _NATIVE_TENSOR):
                yield from _unwrapped(step.operations()) if is_operation(step) else [step]


def _translate_prefix(
    steps: Sequence[Any], sample: SampleType
) -> tuple[list[Operation], ImageType]:
    """Translates steps until one is unsupported, giving one operation for each.

    It also returns the image type after the first conversion from PIL.
    """
    prefix: list[Operation] = []
    converted_to = sample.image_type
    for step in steps:
        if is_operation(step):
            prefix.append(step)
            sample = _after([step], sample)
            continue
        try:
            operations, sample = _translate_step(step, sample)
        except Unsupported:
            break
        prefix += operations
        if converted_to is ImageType.PIL:
            converted_to = sample.image_type
    return prefix, converted_to


def _after(operations: Sequence[Operation], sample: SampleType) -> SampleType:
    """Notes a Normalize among built-in operations, which an earlier translation may have made."""
    if any(isinstance(operation, Normalize) for operation in walk(tuple(operations))):
        return replace(sample, normalized=True)
    return sample


def _steps_of(transform: Any, sample: SampleType) -> Iterator[Any]:
    """Flattens torchvision's Compose and `nn.Sequential`. Only v2's Compose can pass a target."""
    version, inner = version_of(transform), None
    if type(transform).__name__ == "Compose" and version and (version == 2 or not sample.paired):
        inner = transform.transforms
    elif type(transform) is torch.nn.Sequential and not sample.paired:
        inner = transform
    if inner is not None and not _is_hooked_or_patched(transform):
        for step in inner:
            yield from _steps_of(step, sample)
    elif transform is not None:
        yield transform


def _translate_step(transform: Any, sample: SampleType) -> tuple[Chain, SampleType]:
    version, name = version_of(transform), name_of(transform)
    if version is None or name not in RULES:
        raise Unsupported(_why_unknown(transform))
    try:
        if _is_hooked_or_patched(transform):
            raise Unsupported("it has hooks, or methods of its own")
        if version == 1 and sample.paired:
            raise Unsupported("it takes no target")
        steps, after = RULES[name](transform, version, sample)
        operation = Translated(transform, steps, sample, version)
    except (Unsupported, ValueError, TypeError) as error:
        raise Unsupported(
            f"{name} cannot be translated ({error}). Change that, or leave it out"
        ) from None
    if version == 1 and after.image_type is ImageType.IMAGE:
        after = after.with_image_type(ImageType.TENSOR)
    return (operation,), after


def _adopt_native_step(transform: Any, sample: SampleType) -> tuple[Chain, SampleType]:
    """Handles a rocal_torch transform inside a torchvision container or dataset."""
    chain = with_translations(flatten([transform]))
    sample = _after(chain, sample)
    if sample.native:
        return chain, sample
    if sample.paired or not all(op.is_builtin and not op.changes_labels for op in walk(chain)):
        raise Unsupported(
            f"{name_of(transform)} holds your own code, or needs the target. Move it to the "
            "loader's transform=, or use one of rocal_torch's datasets"
        )
    return chain, sample.with_image_type(ImageType.TENSOR)


def _is_hooked_or_patched(transform: Any) -> bool:
    attributes = vars(transform)
    cls = type(transform)
    patched = any(callable(getattr(cls, name, None)) for name in attributes)
    patched |= not all(is_unpatched(getattr(cls, name, None)) for name in _CALLED_METHODS)
    return bool(patched or attributes.get("_forward_hooks") or attributes.get("_forward_pre_hooks"))


def _why_unknown(transform: Any) -> str:
    name = name_of(transform)
    if version_of(transform) and name not in ("Lambda", "Compose"):
        return f"torchvision's {name} has no translation. Leave it out, or apply it to the batches"
    return (
        f"the transform {name} is not torchvision's own. Write it with torchvision's transforms, "
        "or, if it takes tensors, move it to the loader's transform="
    )


def _branching(transform: Any, version: int, sample: SampleType) -> Translation:
    """The rule for RandomApply, RandomChoice and RandomOrder."""
    cls = _BRANCHING[type(transform).__name__]
    children = list(transform.transforms)
    branches = [children] if cls is BaseRandomApply else [[child] for child in children]
    chains: list[Chain] = []
    result_types = set() if cls is BaseRandomChoice else {sample}
    for branch in branches:
        chain: Chain = ()
        after = sample
        for step in branch:
            operations, after = translated(step, after)
            chain += operations
        chains.append(chain)
        result_types.add(after)
    if len(result_types) > 1:
        raise Unsupported("the type of its result depends on a random choice")
    if sample.tv_tensor_keys and any(
        _changes_targets(op) for chain in chains for op in walk(chain)
    ):
        raise Unsupported("it holds transforms that change the targets")
    if any(isinstance(operation, EachSample) for chain in chains for operation in chain):
        raise Unsupported("it holds your own code")
    return [cls(**arguments_of(transform) | {"transforms": chains})], result_types.pop()


def _changes_targets(operation: Operation) -> bool:
    return operation.moves_pixels or "BoundingBox" in operation.display_name


def _preset(transform: Any, version: int, sample: SampleType) -> Translation:
    """The rule for `weights.transforms()`, which is equivalent to a short list of v1 transforms."""
    arguments, steps = arguments_of(transform), []

    def add(name: str, *values: Any) -> None:
        steps.append(loaded("torchvision.transforms", name)(*values))

    size, crop = arguments.pop("resize_size", None), arguments.pop("crop_size", None)
    interpolation, antialias = arguments.pop("interpolation", 0), arguments.pop("antialias", 0)
    if size:
        add("Resize", size, interpolation, None, antialias)
    if crop:
        add("CenterCrop", crop)
    if sample.image_type is ImageType.PIL:
        add("PILToTensor")
    add("ConvertImageDtype", torch.float32)
    if "mean" in arguments:
        add("Normalize", arguments.pop("mean"), arguments.pop("std"))
    if arguments:
        raise Unsupported(f"it has the unknown arguments {list(arguments)}")
    return translated(loaded("torchvision.transforms", "Compose")(steps), sample)


RULES: dict[str, Rule] = {
    **LEAF_RULES,
    **dict.fromkeys(_BRANCHING, _branching),
    **for_each("ImageClassification ObjectDetection SemanticSegmentation", _preset),
}
