"""Each dataset knows one format: where record i's bytes are, and its label."""

from ._audio import Audio
from ._base import Dataset
from ._cifar import CIFAR10
from ._coco import Coco
from ._external import ExternalSource
from ._file_list import FileList
from ._files import ImageFiles, ImageFolder
from ._frame_sequences import FrameSequences
from ._lmdb import Caffe2LMDB, CaffeLMDB
from ._mxnet import MXNetRecord
from ._numpy import NumpyFiles
from ._tfrecord import TFRecord
from ._video import Video
from ._webdataset import WebDataset

__all__ = [
    "CIFAR10",
    "Audio",
    "Caffe2LMDB",
    "CaffeLMDB",
    "Coco",
    "Dataset",
    "ExternalSource",
    "FileList",
    "FrameSequences",
    "ImageFiles",
    "ImageFolder",
    "MXNetRecord",
    "NumpyFiles",
    "TFRecord",
    "Video",
    "WebDataset",
]
