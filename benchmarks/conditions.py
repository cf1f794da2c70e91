"""Measures the ImageNet recipe with different batch sizes, core counts, files and storage."""

import argparse
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from configurations import Settings, rt_native
from reencode import reencode
from run import copy_images, generate_images

import rocal_torch as rt

HEADING = "condition         images/s    MB/s   wait: median, slowest 1%   cores   host GB   GPU GB"


def batch_size_and_cores(name):
    kind, _, number = name.rpartition("-")
    cores = int(number) if kind == "cores" else len(os.sched_getaffinity(0))
    return int(number) if kind == "batch" else 256 if torch.cuda.is_available() else 64, cores


def files_for(name, source, default_root, folder, count):
    """Returns the image folder for a condition, and generates it if the condition needs its own."""
    if name == "12-megapixels":
        copy_images(
            reencode(source, folder / "few", name), folder / "copies", max(count // 50, 256)
        )
    elif name == "progressive":
        copy_images(
            reencode(source, folder / "few", "30%-progressive"), folder / "copies", count // 4
        )
    elif name == "one-large-in-256":
        shutil.copytree(default_root, folder / "copies", copy_function=os.link)
        large = reencode(source, folder / "few", "12-megapixels") / "0.jpg"
        for i in range(count // 256):
            os.link(large, folder / f"copies/0000/large-{i}.jpg")
    else:
        return default_root
    return folder / "copies"


def drop_from_page_cache(paths):
    for path in paths:
        file = os.open(path, os.O_RDONLY)
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(file)


def read_all(paths, threads):
    with ThreadPoolExecutor(threads) as pool:
        chunks = [paths[i::threads] for i in range(threads)]
        list(pool.map(lambda chunk: [len(Path(path).read_bytes()) for path in chunk], chunks))


def raw_disk_rate(paths, cores):
    """Returns the files per second that the disk delivers in random order, with no decoding.

    This is the best rate out of three queue depths.
    """
    paths, rates = list(np.random.default_rng(0).permutation(paths)), []
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        for threads in (1, 4, 16):
            drop_from_page_cache(paths)
            start = time.perf_counter()
            pool.starmap(read_all, [(paths[i::cores], threads) for i in range(cores)])
            rates.append(len(paths) / (time.perf_counter() - start))
    return max(rates)


def measure(name, root, seconds):
    """Runs one condition in this process and returns its row of the table."""
    batch_size, cores = batch_size_and_cores(name)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    paths = list(rt.datasets.ImageFolder(root).paths)
    note = f"   (the disk: {raw_disk_rate(paths, cores):,.0f})" if name == "cold" else ""
    on_gpu = torch.cuda.is_available()
    settings = Settings("cuda" if on_gpu else "cpu", batch_size, cores)
    torch.zeros(1, device=settings.device).item()  # keeps torch's initialization out of the timing
    start, batches = time.perf_counter(), rt_native(root, settings)
    next(batches)
    if name.startswith("start"):
        return f"first batch after {time.perf_counter() - start:.2f} s"
    steps = len(paths) // batch_size
    if name == "cold":  # time one whole epoch, except for the prefetched batches
        for _ in range(steps - 1):
            next(batches)
        time.sleep(0.5)
        drop_from_page_cache(paths)
        for _ in range(8):
            next(batches)
    while name != "cold" and time.perf_counter() - start < 1 + seconds / 4:
        next(batches)
    cpu_time, times = time.process_time(), [time.perf_counter()]
    while len(times) < steps - 16 if name == "cold" else times[-1] - times[0] < seconds:
        next(batches)
        times.append(time.perf_counter())
    waits, elapsed = np.diff(times) * 1000, times[-1] - times[0]
    cores_used, rate = (time.process_time() - cpu_time) / elapsed, len(waits) * batch_size / elapsed
    size = np.mean([os.path.getsize(path) for path in paths])
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    gpu = torch.cuda.max_memory_reserved() / 1e9 if on_gpu else 0
    waiting = f"{np.median(waits):9.1f} ms {np.percentile(waits, 99):9.1f} ms"
    resources = f"{cores_used:8.1f} {host:9.1f} {gpu:8.2f}"
    return f"{rate:8,.0f} {rate * size / 1e6:7,.0f} {waiting} {resources}{note}"


def environment_for(name, folder):
    """Returns the environment variables that a condition needs."""
    if name == "start-uncached":
        return {"ROCAL_TORCH_CACHE": str(folder), "CUDA_CACHE_DISABLE": "1"}
    if name != "slow-storage":
        return {}
    source, library = Path(__file__).with_name("slow_storage.cpp"), folder / "slow.so"
    subprocess.run(["g++", "-shared", "-fPIC", "-O2", source, "-o", library], check=True)
    return {"LD_PRELOAD": str(library), "READ_MICROSECONDS": "2000"}


def main():
    conditions = ["start-uncached", "start", "usual", "batch-32", "cores-2", "cores-4", "cores-8"]
    conditions += ["12-megapixels", "one-large-in-256", "progressive", "slow-storage", "cold"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "images", nargs="?", help="a folder of JPEGs; by default, images are generated"
    )
    parser.add_argument(
        "--only", nargs="+", default=conditions, help=f"any of {', '.join(conditions)}"
    )
    parser.add_argument("--files", type=int, default=51_200 if torch.cuda.is_available() else 3_072)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return print(measure(arguments.measure, arguments.images, arguments.seconds))

    with tempfile.TemporaryDirectory() as temporary:
        source = arguments.images or generate_images(Path(temporary, "generated"))
        copy_images(source, copies := Path(temporary, "copies"), arguments.files)
        print(HEADING)
        for name in arguments.only:
            with tempfile.TemporaryDirectory(dir=temporary) as scratch:
                root = files_for(name, source, copies, Path(scratch), arguments.files)
                command = [sys.executable, __file__, root, "--measure", name]
                command += ["--seconds", str(arguments.seconds)]
                environment = os.environ | environment_for(name, Path(scratch))
                # "start" runs twice, because its first run fills the kernel cache.
                for _ in range(2 if name == "start" else 1):
                    process = subprocess.run(
                        command, capture_output=True, text=True, env=environment
                    )
                output = process.stderr if process.returncode else process.stdout
                print(f"{name:17} {output.rstrip().splitlines()[-1]}", flush=True)


if __name__ == "__main__":
    main()
