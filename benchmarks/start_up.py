"""Time and memory to list a folder the size of ImageNet, beside torchvision's ImageFolder."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torchvision

import rocal_torch as rt

DATASETS = {"rocal_torch": rt.datasets.ImageFolder, "torchvision": torchvision.datasets.ImageFolder}


def make_empty_files(root, classes=1000, files_each=1281):
    for label in range(classes):
        folder = root / f"n{label:08}"
        folder.mkdir()
        for i in range(files_each):
            (folder / f"n{label:08}_{i}.JPEG").touch()


def measure(name, root):
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    files = len(DATASETS[name](root))
    seconds = time.perf_counter() - start
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6
    print(f"{name:12} {files:,} files in {seconds:.1f} s, peak memory {megabytes:+.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", help="class folders; by default, made of empty files")
    parser.add_argument("--measure", choices=DATASETS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(args.measure, args.root)
    with tempfile.TemporaryDirectory() as temporary:
        if not args.root:
            make_empty_files(Path(temporary))
        for name in [*DATASETS] * 2:
            command = [sys.executable, __file__, args.root or temporary, "--measure", name]
            subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
