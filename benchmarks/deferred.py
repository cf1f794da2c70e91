"""Times programs that have their own Dataset, with torch's loader and with rt.DataLoader.

Both loaders get identical arguments. A program is a function that takes the workload, and returns
the loader's arguments and a function that finds the images in a batch. It is built in this process,
which never initializes the GPU, and each measurement runs in a forked child.
"""

import argparse
import io
import itertools
import multiprocessing
import operator
import os
import random
import signal
import sys
import tarfile
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from configurations import MEAN, STD
from PIL import Image, ImageFilter
from torch.utils.data import Dataset, RandomSampler, default_collate

import rocal_torch as rt

SIDE, CLASSES, DETR_BATCH = 224, 1000, 8
FILES_PER_SHARD, FILES_IN_ARROW = 256, 4096


@dataclass(frozen=True)
class Workload:
    paths: list[str]
    batch_size: int
    workers: int
    folder: Path  # for the files that a program writes


def open_rgb(path):
    return Image.open(path).convert("RGB")


class OwnDataset(Dataset):
    """A dataset as people write them."""

    def __init__(self, items, transform, read=open_rgb):
        self.items, self.transform, self.read = items, transform, read

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.transform(self.read(self.items[index])), index % CLASSES


def map_style(dataset, batch_size, collate_fn=None, images_key=0):
    """Returns a program that repeats the dataset, so that no epoch ends during a measurement."""
    sampler = RandomSampler(dataset, num_samples=10**8)
    arguments = {"dataset": dataset, "batch_size": batch_size, "sampler": sampler}
    return arguments | {"collate_fn": collate_fn}, operator.itemgetter(images_key)


def v1_recipe(*augmentations):
    from torchvision import transforms as v1

    geometry = [v1.RandomResizedCrop(SIDE), v1.RandomHorizontalFlip()]
    return v1.Compose([*geometry, *augmentations, v1.ToTensor(), v1.Normalize(MEAN, STD)])


def v2_recipe(*convert):
    from torchvision.transforms import v2

    geometry = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()]
    to_float = v2.ToDtype(torch.float32, scale=True)
    return v2.Compose([*geometry, *convert, to_float, v2.Normalize(MEAN, STD)])


def own_v1(work):
    return map_style(OwnDataset(work.paths, v1_recipe()), work.batch_size)


def own_v2(work):
    from torchvision.transforms import v2

    return map_style(OwnDataset(work.paths, v2_recipe(v2.ToImage())), work.batch_size)


def own_decode_image(work):
    from torchvision.io import decode_image

    dataset = OwnDataset(work.paths, v2_recipe(), lambda path: decode_image(path, "RGB"))
    return map_style(dataset, work.batch_size)


def timm_randaugment(work, collate_fn=None):
    from timm.data import create_transform
    from timm.data.loader import fast_collate

    transform = create_transform(
        SIDE,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        use_prefetcher=True,
    )
    return map_style(OwnDataset(work.paths, transform), work.batch_size, collate_fn or fast_collate)


def timm_mixup(work):
    from timm.data import FastCollateMixup

    mixup = FastCollateMixup(mixup_alpha=0.8, cutmix_alpha=1.0, num_classes=CLASSES)
    return timm_randaugment(work, mixup)


def random_blur(image):
    if random.random() < 0.5:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))
    return image


def two_views(work):
    from torchvision import transforms as v1

    jitter = v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
    view = v1_recipe(jitter, v1.RandomGrayscale(0.2), random_blur)
    dataset = OwnDataset(work.paths, lambda image: [view(image), view(image)])
    return map_style(dataset, work.batch_size)


def v2_mixup(work):
    from torchvision.transforms import v2

    mixup = v2.MixUp(num_classes=CLASSES)
    dataset = OwnDataset(work.paths, v2_recipe(v2.ToImage()))
    return map_style(dataset, work.batch_size, lambda samples: mixup(*default_collate(samples)))


def pad_to_largest(samples):
    """Collates as DETR does: the images are copied into a canvas, and a mask marks the padding."""
    images, labels = zip(*samples, strict=True)
    height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
    canvas = torch.zeros((len(images), 3, height, width), dtype=images[0].dtype)
    masks = torch.ones((len(images), height, width), dtype=torch.bool)
    for image, padded, mask in zip(images, canvas, masks, strict=True):
        padded[:, : image.shape[1], : image.shape[2]].copy_(image)
        mask[: image.shape[1], : image.shape[2]] = False
    return canvas, masks, labels


def detr_padding(work):
    from torchvision import transforms as v1

    resize = v1.RandomChoice([v1.Resize(side, max_size=1066) for side in range(480, 641, 32)])
    steps = [v1.RandomHorizontalFlip(), resize, v1.ToTensor(), v1.Normalize(MEAN, STD)]
    return map_style(OwnDataset(work.paths, v1.Compose(steps)), DETR_BATCH, pad_to_largest)


def stack_rows(rows):
    images = torch.stack([row["pixel_values"] for row in rows])
    return {"pixel_values": images, "labels": torch.tensor([row["label"] for row in rows])}


def hugging_face(work, preprocess):
    """Returns a program over an Arrow table of JPEG bytes. `preprocess` takes a list of images."""
    import datasets

    files = [
        {"bytes": Path(path).read_bytes(), "path": None} for path in work.paths[:FILES_IN_ARROW]
    ]
    table = datasets.Dataset.from_dict(
        {"image": files, "label": [index % CLASSES for index in range(len(files))]},
        datasets.Features({"image": datasets.Image(), "label": datasets.Value("int64")}),
    )

    def transform(rows):
        images = [image.convert("RGB") for image in rows["image"]]
        return {"pixel_values": preprocess(images), "label": rows["label"]}

    return map_style(table.with_transform(transform), work.batch_size, stack_rows, "pixel_values")


def hf_datasets(work):
    recipe = v1_recipe()
    return hugging_face(work, lambda images: [recipe(image) for image in images])


def hf_processor(work):
    from transformers import CLIPImageProcessor

    processor = CLIPImageProcessor(
        size={"shortest_edge": SIDE}, crop_size={"height": SIDE, "width": SIDE}
    )
    return hugging_face(work, lambda images: processor(images, return_tensors="pt")["pixel_values"])


def write_shard(path, images):
    with tarfile.open(path, "w") as archive:
        for index, image in enumerate(images):
            label = str(index % CLASSES).encode()
            for extension, content in (("jpg", Path(image).read_bytes()), ("cls", label)):
                member = tarfile.TarInfo(f"{index:06}.{extension}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def webdataset_pipeline(work):
    import webdataset

    shards = [work.folder / f"{index}.tar" for index in range(max(work.workers, 1))]
    paths = itertools.cycle(work.paths)
    for shard in shards:
        write_shard(shard, itertools.islice(paths, FILES_PER_SHARD))
    recipe = v1_recipe()
    dataset = (
        webdataset.WebDataset([str(shard) for shard in shards] * 1000, shardshuffle=False)
        .decode("pilrgb")
        .map(lambda sample: sample | {"jpg": recipe(sample["jpg"])})
        .to_tuple("jpg", "cls")
        .batched(work.batch_size)
    )
    return {"dataset": dataset, "batch_size": None}, operator.itemgetter(0)


def mnist(work):
    from torchvision import transforms as v1

    digits = np.random.default_rng(0).integers(0, 256, (60_000, 28, 28), np.uint8)
    transform = v1.Compose([v1.ToTensor(), v1.Normalize((0.1307,), (0.3081,))])
    dataset = OwnDataset(digits, transform, lambda pixels: Image.fromarray(pixels))
    return map_style(dataset, work.batch_size)


class WithBrightness(OwnDataset):
    """Reads every pixel before the transform, so that each image is decoded in the worker."""

    def __getitem__(self, index):
        image = self.read(self.items[index])
        brightness = float(np.array(image).mean())
        return self.transform(image), brightness


def reads_pixels(work):
    return map_style(WithBrightness(work.paths, v1_recipe()), work.batch_size)


PROGRAMS = {
    "own-v1": own_v1,
    "own-v2": own_v2,
    "own-decode-image": own_decode_image,
    "timm-randaugment": timm_randaugment,
    "timm-mixup": timm_mixup,
    "two-views": two_views,
    "v2-mixup": v2_mixup,
    "detr-padding": detr_padding,
    "hf-datasets": hf_datasets,
    "hf-processor": hf_processor,
    "webdataset": webdataset_pipeline,
    "mnist": mnist,
    "reads-pixels": reads_pixels,
}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", type=Path, help="a folder, which is searched for JPEGs")
    parser.add_argument(
        "--batch-size", type=int, nargs="+", help="default: 256 on a GPU, otherwise 64"
    )
    parser.add_argument(
        "--workers", type=int, default=len(os.sched_getaffinity(0)), help="default: one per core"
    )
    parser.add_argument("--seconds", type=float, default=3, help="duration of each timed run")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=PROGRAMS,
        default=list(PROGRAMS),
        metavar="NAME",
        help=f"some of {', '.join(PROGRAMS)}",
    )
    parser.add_argument("--device", choices=["cuda", "cpu"], help="default: the GPU, if any")
    parser.add_argument("--no-torch", action="store_true", help="time only rt.DataLoader")
    arguments = parser.parse_args()
    files, extensions = sorted(arguments.images.rglob("*")), Image.registered_extensions()
    arguments.paths = [str(file) for file in files if file.suffix.lower() in extensions]
    if not arguments.paths:
        parser.error(f"there is no image file in {arguments.images}")
    return arguments


def measure(loader_class, program, device, workers, seconds):
    """Yields the samples per second in the steady state, and the peak of GPU memory in bytes."""
    arguments, images_of = program
    on_gpu = device == "cuda"
    torch.manual_seed(0)
    batches = iter(loader_class(**arguments, num_workers=workers, pin_memory=on_gpu))

    def rate(seconds, min_batches, multiple):
        start, count, samples = time.perf_counter(), 0, 0
        while count < min_batches or time.perf_counter() - start < seconds or count % multiple:
            images = images_of(next(batches))
            views = images if isinstance(images, list) else [images]
            views = [view.to(device, non_blocking=True) for view in views]
            count, samples = count + 1, samples + len(views[0])
        if on_gpu:
            torch.cuda.synchronize()
        return samples / (time.perf_counter() - start)

    rate(0, 1, 1)
    rate(seconds / 3, 2 * workers + 8, 1)  # uses up whatever was prefetched during start-up
    # The workers deliver in bursts of one batch each, so only whole rounds are timed.
    speed = rate(seconds, 1, max(workers, 1))
    yield speed, torch.cuda.max_memory_reserved() if on_gpu else None


def in_child(generator):
    """Returns the generator's first value, computed in a forked process, or None if that fails.

    The generator stays suspended, so its loader never waits for the workers to shut down.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.Process(target=send_and_exit, args=(generator, sender))
    child.start()
    child.join()
    return receiver.recv() if receiver.poll() else None


def send_and_exit(generator, sender):
    """Kills the workers after sending the result, since they would finish their batches first."""
    try:
        sender.send(next(generator))
    except Exception:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # torch's handler raises if a worker dies
        workers = multiprocessing.active_children()
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
        os._exit(0)


def find_gpu():
    yield torch.cuda.get_device_name() if torch.cuda.is_available() else None


def result_of(name, work, device, arguments):
    """Measures one program with both loaders, and returns its cells of the table."""
    try:
        program = PROGRAMS[name](work)
    except ImportError as error:
        return f"   needs {error.name or error}"

    def timed(loader_class):
        job = loader_class, program, device, work.workers, arguments.seconds
        return in_child(measure(*job)) or (None, None)

    theirs = None if arguments.no_torch else timed(torch.utils.data.DataLoader)[0]
    ours, memory = timed(rt.DataLoader)
    return table_cells(
        "-" if arguments.no_torch else f"{theirs:,.0f}" if theirs else "failed",
        f"{ours:,.0f}" if ours else "failed",
        f"{ours / theirs:.2f}" if ours and theirs else "-",
        "-" if memory is None else f"{memory / 1e6:,.0f}",
    )


def table_cells(*cells):
    return "".join(f"{cell:>13}" for cell in cells)


def main():
    arguments = parse_arguments()
    multiprocessing.set_start_method("fork", force=True)
    if arguments.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # A package may look for a GPU when it is imported, which must not prevent forking.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    gpu = in_child(find_gpu())
    if arguments.device == "cuda" and not gpu:
        sys.exit("torch sees no GPU. Leave out --device.")
    device, workers = "cuda" if gpu else "cpu", arguments.workers
    batch_sizes = arguments.batch_size or [256 if gpu else 64]
    mean_size = np.mean([os.path.getsize(path) for path in arguments.paths])
    print(f"{gpu or 'no GPU'}, {len(os.sched_getaffinity(0))} cores, {workers} workers")
    print(f"{len(arguments.paths):,} files of {mean_size / 1000:.0f} kB on average\n")
    headings = table_cells("torch", "rocal_torch", "ratio", "GPU MB")
    print(f"{'samples/s':18}{'batch':>6}{headings}", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        tempfile.tempdir = temporary  # killed workers leave their sockets behind
        for name in arguments.only:
            for batch_size in [DETR_BATCH] if name == "detr-padding" else batch_sizes:
                work = Workload(arguments.paths, batch_size, workers, Path(temporary))
                cells = result_of(name, work, device, arguments)
                print(f"{name:18}{batch_size:6}{cells}", flush=True)


if __name__ == "__main__":
    main()
