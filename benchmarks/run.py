"""Measures samples per second from files to training batches, for each installed loader."""

import argparse
import importlib.util
import io
import math
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from configurations import CONFIGURATIONS, Settings
from detection import DETECTION as NATIVE_DETECTION
from detection import MASK_RCNN_BATCH, annotate
from formats import CIFAR_BATCH, write
from formats import FORMATS as NATIVE_FORMATS
from media import MEDIA, MEDIA_BATCH_SIZES, write_media
from PIL import Image
from recipes import RECIPES
from rocal_api import ROCAL_DETECTION, ROCAL_FILES, ROCAL_FORMATS

import rocal_torch as rt

FORMATS, DETECTION = NATIVE_FORMATS | ROCAL_FORMATS, NATIVE_DETECTION | ROCAL_DETECTION
ALL_CONFIGURATIONS = CONFIGURATIONS | ROCAL_FILES | FORMATS | RECIPES | DETECTION | MEDIA
BATCH_SIZES = {"cifar10": CIFAR_BATCH} | {n: MASK_RCNN_BATCH for n in DETECTION if "mask" in n}
BATCH_SIZES |= MEDIA_BATCH_SIZES


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "images", nargs="?", help="a folder of JPEGs; by default, images are generated"
    )
    parser.add_argument(
        "--only", nargs="+", choices=ALL_CONFIGURATIONS, default=list(ALL_CONFIGURATIONS)
    )
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cuda", "cpu"], default=default_device)
    parser.add_argument(
        "--batch-size", type=int, help="default: 256 on a GPU, otherwise 64; some workloads differ"
    )
    parser.add_argument("--cores", type=int, help="limit the number of CPU cores")
    parser.add_argument(
        "--files", type=int, help="dataset size (default: 51,200 on a GPU, otherwise 3,072)"
    )
    parser.add_argument("--seconds", type=float, default=4, help="duration of each timed run")
    parser.add_argument("--runs", type=int, default=3)
    return parser.parse_args()


def generate_images(folder, count=128):
    """Writes JPEGs that are about as large as ImageNet's, in pixels and in bytes."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for i in range(count):
        size = (500, int(rng.integers(300, 500)))
        coarse = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).resize(size)
        pixels = np.asarray(coarse) + rng.normal(0, 6, (size[1], size[0], 1))
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        image.save(folder / f"{i}.jpg", quality=96, subsampling="4:4:4" if i % 4 else "4:2:0")
    return folder


def copy_images(images, root, count):
    """Makes `count` copies in class folders and returns their mean size in bytes.

    They are separate files so that the CPU's caches cannot hold the dataset.
    """
    paths, total = rt.datasets.ImageFiles(images).paths, 0
    for i in range(count):
        source = paths[i * len(paths) // count if len(paths) > count else i % len(paths)]
        copy = root / f"{i // 128:04}" / f"{i}{Path(source).suffix.lower()}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        total += os.path.getsize(shutil.copyfile(source, copy))
    os.sync()  # otherwise the write-back would slow down the first configuration
    return total / count


def measure(name, root, settings, seconds, runs):
    """Returns the samples per second of each run of one configuration."""
    sys.stdout = io.StringIO()  # pycocotools would print into the table
    multiprocessing.set_start_method("fork", force=True)  # for torch's workers
    batches = iter(ALL_CONFIGURATIONS[name][0](root, settings))

    def rate(seconds, min_batches):
        start, count = time.perf_counter(), 0
        while count < min_batches or time.perf_counter() - start < seconds:
            next(batches)
            count += 1
        if settings.device == "cuda":
            torch.cuda.synchronize()
        return count * settings.batch_size / (time.perf_counter() - start)

    next(batches)
    rate(seconds / 3, 2 * settings.cores + 4)  # uses up whatever was prefetched during start-up
    # torch's workers deliver in bursts, so a run spans at least two of them.
    return [rate(seconds, 2 * settings.cores) for _ in range(runs)]


def is_installed(package):
    try:
        return importlib.util.find_spec(package) is not None
    except ModuleNotFoundError:
        return False


def result_of(name, root, arguments, settings):
    """Measures one configuration in a separate process and returns its row of the table."""
    needs_gpu = CONFIGURATIONS[name][2] if name in CONFIGURATIONS else name.endswith("-hardware")
    if needs_gpu and settings.device != "cuda":
        return "needs a GPU"
    if not is_installed(package := ALL_CONFIGURATIONS[name][1]):
        return f"needs {package}"
    batch_size = arguments.batch_size or BATCH_SIZES.get(name, settings.batch_size)
    job = (replace(settings, batch_size=batch_size), arguments.seconds, arguments.runs)
    with tempfile.TemporaryDirectory() as temporary:
        if name in DETECTION:
            annotate(root)
        if name in FORMATS:
            write(FORMATS[name][2], root, root := Path(temporary, "records"))
            os.sync()
        if name in MEDIA:
            root = write_media(name, root, settings, max(arguments.files or math.inf, batch_size))
            os.sync()
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
            outcome = process.submit(measure, name, root, *job)
    if error := outcome.exception():
        return f"failed: {error!r}"
    rates = outcome.result()
    return f"{statistics.median(rates):9,.0f}   ({min(rates):,.0f} to {max(rates):,.0f})"


def main():
    arguments = parse_arguments()
    if arguments.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    on_gpu, cores = arguments.device == "cuda", len(os.sched_getaffinity(0))
    settings = Settings(arguments.device, arguments.batch_size or (256 if on_gpu else 64), cores)
    multiprocessing.set_forkserver_preload(["torch", "torchvision", "rocal_torch"])
    with tempfile.TemporaryDirectory() as temporary:
        # Indexes of these short-lived files stay out of the user's cache.
        os.environ["ROCAL_TORCH_CACHE"] = str(Path(temporary, "cache"))
        root = Path(temporary, "copies")
        files = max(arguments.files or (51_200 if on_gpu else 3_072), settings.batch_size)
        images = arguments.images or generate_images(Path(temporary, "generated"))
        mean_size = copy_images(images, root, files)
        hardware = torch.cuda.get_device_name() if on_gpu else "no GPU"
        print(f"{hardware}, {cores} cores; batch {settings.batch_size}, {settings.dtype}")
        print(f"{files:,} files of {mean_size / 1000:.0f} kB on average\n")
        print(f"{'loader':42} samples/s   (slowest to fastest of {arguments.runs} runs)")
        for name in arguments.only:
            print(f"{name:42} {result_of(name, root, arguments, settings)}", flush=True)


if __name__ == "__main__":
    main()
