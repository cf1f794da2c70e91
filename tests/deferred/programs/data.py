"""Writes one small set of photographs in every layout that the programs read."""

import csv
import io
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from tests.utils.images import encode, picture

CLASSES = ("ant", "bee", "cat")
COUNT = 24
GRAY, PROGRESSIVE = 5, 10
ORIENTATIONS = {7: 6, 14: 3}
TRUNCATED, NOT_AN_IMAGE = 4, 13


@dataclass(frozen=True)
class Data:
    root: Path
    folder: Path  # It has one folder of JPEGs per class.
    damaged_folder: Path  # It is like `folder`, but two files cannot be decoded.
    labels_csv: Path  # Each row has a path within `folder` and a label.
    captions_csv: Path  # Each row has an absolute path and a caption, with a tab between them.
    conversations_json: Path
    coco_json: Path  # Its file names are paths within `folder`.
    voc: Path  # It has the layout of Pascal VOC 2012, with palette masks.
    pairs: Path  # Each JPEG holds two pictures side by side.
    shards: tuple[Path, ...]
    damaged_shards: tuple[Path, ...]
    parquet: tuple[Path, ...]


@dataclass(frozen=True)
class Photo:
    index: int
    width: int
    height: int
    jpeg: bytes

    @property
    def label(self):
        return self.index % len(CLASSES)

    @property
    def key(self):
        return f"{self.index:04}"

    @property
    def name(self):
        return f"{CLASSES[self.label]}/{self.key}.jpg"

    @property
    def caption(self):
        return f"a {'very ' * (self.index % 4)}noisy {CLASSES[self.label]} number {self.index}"

    @property
    def boxes(self):
        """One to three boxes, each as x, y, width and height."""
        rng = np.random.default_rng(self.index)
        corners = rng.uniform(0, 0.5, (1 + self.index % 3, 2))
        sizes = rng.uniform(0.2, 0.5, corners.shape)
        return (np.hstack([corners, sizes]) * ([self.width, self.height] * 2)).round(1).tolist()


def make_photo(index):
    width, height = 70 + index * 37 % 131, 70 + (index * 53 + 29) % 131
    image = picture(width, height, index)
    options = {"quality": 90, "subsampling": index // 2 % 3, "progressive": index == PROGRESSIVE}
    if index == GRAY:
        image, options = image.convert("L"), {}
    if index in ORIENTATIONS:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = ORIENTATIONS[index]
    return Photo(index, width, height, encode(image, **options))


def damage(photo):
    broken = {TRUNCATED: photo.jpeg[: len(photo.jpeg) // 2], NOT_AN_IMAGE: b"<html>404</html>"}
    return Photo(photo.index, photo.width, photo.height, broken.get(photo.index, photo.jpeg))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_classes(folder, photos):
    for photo in photos:
        write(folder / photo.name, photo.jpeg)
    return folder


def write_csv(path, rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return write(path, text.getvalue())


def write_conversations(path, photos):
    entries = [
        {"image": photo.name, "conversations": ["<image> What is this?", photo.caption]}
        for photo in photos
    ]
    entries += [{"conversations": ["Say hello.", "hello " * count]} for count in (1, 2)]
    return write(path, json.dumps(entries))


def write_coco(path, photos):
    images, annotations = [], []
    for photo in photos:
        size = {"width": photo.width, "height": photo.height}
        images.append({"id": photo.index + 1, "file_name": photo.name, **size})
        for number, (x, y, width, height) in enumerate(photo.boxes):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": photo.index + 1,
                    "category_id": 1 + (photo.label + number) % len(CLASSES),
                    "bbox": [x, y, width, height],
                    "area": width * height,
                    "iscrowd": int(number == 2 and photo.index % 2),
                    "segmentation": [[x, y, x + width, y, x + width / 2, y + height]],
                }
            )
    categories = [{"id": i + 1, "name": name} for i, name in enumerate(CLASSES)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    return write(path, json.dumps(content))


def write_voc(root, photos):
    base = root / "VOCdevkit/VOC2012"
    palette = np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes()
    for photo in photos:
        mask = Image.new("P", (photo.width, photo.height))
        mask.putpalette(palette)
        for number, box in enumerate(photo.boxes):
            x, y, width, height = map(int, box)
            mask.paste(255, (x, y, x + width, y + height))  # VOC outlines each object with 255.
            mask.paste(1 + number, (x + 2, y + 2, x + width - 2, y + height - 2))
        write(base / f"JPEGImages/{photo.key}.jpg", photo.jpeg)
        write(base / f"SegmentationClass/{photo.key}.png", encode(mask, "PNG"))
    write(base / "ImageSets/Segmentation/train.txt", "\n".join(photo.key for photo in photos))
    return root


def write_pairs(folder, photos):
    for photo in photos:
        side_by_side = picture(2 * photo.width, photo.height, photo.index)
        write(folder / f"{photo.key}.jpg", encode(side_by_side))
    return folder


def write_shard(path, photos):
    with tarfile.open(path, "w") as archive:
        for photo in photos:
            for extension, content in [("jpg", photo.jpeg), ("txt", photo.caption.encode())]:
                member = tarfile.TarInfo(f"{photo.key}.{extension}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return path


def write_parquet(path, photos):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [
        {"image": {"bytes": p.jpeg, "path": f"{p.key}.jpg"}, "label": p.label, "text": p.caption}
        for p in photos
    ]
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def write_halves(writer, root, pattern, photos):
    return tuple(writer(root / pattern.format(half), photos[half::2]) for half in range(2))


def write_data(root: Path) -> Data:
    root = root.resolve()
    photos = [make_photo(index) for index in range(COUNT)]
    damaged = [damage(photo) for photo in photos]
    folder = write_classes(root / "train", photos)
    labels = [("file", "label"), *((p.name, p.label) for p in photos)]
    captions = [("filepath", "title"), *((folder / p.name, p.caption) for p in photos)]
    return Data(
        root=root,
        folder=folder,
        damaged_folder=write_classes(root / "damaged", damaged),
        labels_csv=write_csv(root / "labels.csv", labels),
        captions_csv=write_csv(root / "captions.csv", captions, delimiter="\t"),
        conversations_json=write_conversations(root / "conversations.json", photos),
        coco_json=write_coco(root / "instances.json", photos),
        voc=write_voc(root / "voc", photos),
        pairs=write_pairs(root / "pairs", photos[:12]),
        shards=write_halves(write_shard, root, "shard-{}.tar", photos),
        damaged_shards=write_halves(write_shard, root, "damaged-{}.tar", damaged),
        parquet=write_halves(write_parquet, root, "train-{}.parquet", photos),
    )
