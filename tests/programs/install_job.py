"""Runs each program before and after `rt.install()`, and saves both results for comparison.

A program returns its batches, and the loader that made them. Usage: install_job.py IMAGES OUTPUT
"""

import contextlib
import copy
import inspect
import pickle
import random
import sys
import tarfile
import tempfile
import traceback
from pathlib import Path
from unittest import mock

import accelerate
import lightning
import numpy as np
import timm.data
import torch
import transformers
import webdataset
from PIL import Image
from repeating import Repeating
from torch.utils.data import DataLoader, DistributedSampler, default_collate
from torchvision import transforms

import rocal_torch as rt

RECIPE = transforms.Compose([transforms.RandomResizedCrop(16), transforms.ToTensor()])
CENTER = transforms.Compose([transforms.Resize((16, 16)), transforms.ToTensor()])
QUIET = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def paths():
    return sorted(path for path in Path(sys.argv[1]).rglob("*") if path.is_file())[:12]


class Photos(torch.utils.data.Dataset):
    def __init__(self, transform=RECIPE):
        self.paths, self.transform = paths(), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index


def two_epochs(loader):
    return [*loader, *loader]


@program
def own_dataset():
    loader = DataLoader(Photos(), 4, shuffle=True, num_workers=2)
    return two_epochs(loader), loader


@program
def not_datasets():
    loaders = [DataLoader(data, 2, True) for data in (range(5), [[1], [2]], torch.arange(5))]
    loaders += [DataLoader([], 2), DataLoader({"a": 1}, sampler=["a"])]
    loaders.append(DataLoader(dataset=np.eye(3), batch_size=None))
    assert len({type(loader) for loader in loaders}) == 1
    return [list(loader) for loader in loaders], loaders[0]


@program
def signatures():
    found = inspect.signature(DataLoader), inspect.getfullargspec(DataLoader.__init__)
    return str(found), DataLoader([1])


@program
def torchs_errors():
    messages = []
    for options in ({"shuffle": True, "sampler": [0]}, {"batch_size": 0}, {"unknown": 1}):
        try:
            DataLoader([1], **options)
        except (ValueError, TypeError) as error:
            messages.append(repr(error))
    assert len(messages) == 3
    return messages, DataLoader([1])


class Infinite(DataLoader):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        object.__setattr__(self, "batch_sampler", Repeating(self.batch_sampler))
        self.iterator = super().__iter__()

    def __len__(self):
        return len(self.batch_sampler.sampler)

    def __iter__(self):
        return (next(self.iterator) for _ in range(len(self)))

    def reset(self):
        self.iterator = self._get_iterator()


@program
def subclass_with_its_own_iterator():
    loader = Infinite(Photos(), 4, shuffle=True, num_workers=1)
    batches = two_epochs(loader)
    loader.reset()
    assert isinstance(loader, Infinite) and type(loader).__name__ == "Infinite"
    return [*batches, *loader], loader


class Scaled(DataLoader):
    def __init__(self, dataset, factor=2, **options):
        self.transform = lambda images: images * factor
        DataLoader.__init__(self, dataset, **options)

    def __iter__(self):
        return ([self.transform(images), labels] for images, labels in super().__iter__())


@program
def subclass_that_names_its_base():
    loader = type(Scaled(Photos()))(Photos(), 3, batch_size=4)
    return list(loader), loader


class Named(DataLoader):
    pass


@program
def pickled_subclass():
    loader = Named(Photos(), 4, shuffle=True)
    copies = [pickle.loads(pickle.dumps(loader)), copy.copy(loader), copy.deepcopy(loader)]
    assert {type(other) for other in copies} == {type(loader)}
    return [list(other) for other in copies], copies[0]


class OwnMachinery(DataLoader):
    def _get_iterator(self):
        return super()._get_iterator()


class Closes:
    def close(self):
        return "closed"


class WithMixin(DataLoader, Closes):
    pass


@program
def plain_subclass_with_machinery():
    loader = OwnMachinery(Photos(), 4)
    return list(loader), loader


@program
def plain_subclass_with_a_hidden_method():
    loader = WithMixin(Photos(), 4)
    return loader.close(), loader


BUILT_EARLY = Named(range(4), 2)


@program
def plain_if_built_before():
    Named(range(4))
    loader = pickle.loads(pickle.dumps(BUILT_EARLY))
    return [*BUILT_EARLY, *loader], loader


class Overriding(rt.datasets.ImageFolder):
    def __iter__(self):
        return (label for _, label in super().__iter__())


@program
def plain_if_we_refuse_the_arguments():
    loader = DataLoader(Overriding(sys.argv[1]), 4)
    return list(loader), loader


def timm_loader(**options):
    options |= {"is_training": True, "auto_augment": "rand-m9", "device": torch.device("cpu")}
    loader = timm.data.create_loader(Photos(), (3, 16, 16), 4, num_workers=1, **options)
    return two_epochs(loader), loader.loader


@program
def timm_create_loader():
    return timm_loader()


@program
def timm_multi_epochs_loader():
    return timm_loader(use_multi_epochs_loader=True)


@program
def web_loader():
    with tarfile.open("shard.tar", "w") as archive:
        for index, path in enumerate(paths()):
            archive.add(path, f"{index}.jpg")
    samples = webdataset.WebDataset("shard.tar", shardshuffle=False).decode("pilrgb")
    dataset = samples.to_tuple("jpg").map_tuple(RECIPE).batched(4)
    loader = webdataset.WebLoader(dataset, batch_size=None, num_workers=1)
    return two_epochs(loader), loader.pipeline[0]


def prepared(loader):
    loader = accelerate.Accelerator(cpu=True).prepare(loader)
    batches = [*two_epochs(loader), *accelerate.skip_first_batches(loader, 1)]
    return batches, loader.base_dataloader


@program
def accelerate_prepare():
    loader = DataLoader(Photos(CENTER), 4, shuffle=True, num_workers=1)
    return prepared(loader)


@program
def accelerate_drops_a_subclass():
    return prepared(Scaled(Photos(CENTER), batch_size=4))


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return map(Photos().__getitem__, range(12))


@program
def accelerate_dispatches():
    return prepared(DataLoader(Stream(), 4))


@program
def plain_if_accelerate_shards_again():
    return prepared(DataLoader(Photos(), 2, sampler=DistributedSampler(Photos(), 2, 1)))


@program
def plain_if_skipped_before_prepare():
    return prepared(accelerate.skip_first_batches(DataLoader(Photos(), 2), 2))


@program
def plain_with_an_unsupported_accelerate():
    with mock.patch.object(accelerate, "__version__", "2.0"):
        return prepared(DataLoader(Photos(), 4, shuffle=True))


class Recorder(torch.nn.Linear):
    def forward(self, images, labels):
        self.batches.append([images, labels])
        return {"loss": self.weight.sum()}


def as_dict(samples):
    return dict(zip(["images", "labels"], default_collate(samples), strict=True))


def trained(dataset, workers):
    model = Recorder(1, 1)
    model.batches = []
    options = {"per_device_train_batch_size": 4, "num_train_epochs": 2, "use_cpu": True}
    options |= {"report_to": "none", "save_strategy": "no", "dataloader_num_workers": workers}
    arguments = transformers.TrainingArguments("trainer", disable_tqdm=True, **options)
    trainer = transformers.Trainer(model, arguments, as_dict, dataset)
    trainer.train()
    trainer.evaluate(dataset)
    return model.batches, trainer.get_train_dataloader().base_dataloader


@program
def trainer():
    return trained(Photos(), workers=1)


@program
def trainer_without_workers():
    return trained(Photos(), workers=0)


@program
def trainer_with_our_dataset():
    dataset = rt.datasets.ImageFolder(sys.argv[1], rt.transforms.Resize((16, 16)))
    return trained(dataset, workers=0)


class Module(lightning.LightningModule):
    def __init__(self, transform):
        super().__init__()
        self.layer, self.transform, self.batches = torch.nn.Linear(1, 1), transform, []

    def train_dataloader(self):
        return DataLoader(Photos(self.transform), 4, shuffle=True, num_workers=1)

    def training_step(self, batch):
        self.batches.append(batch)
        return self.layer.weight.sum()

    def predict_dataloader(self):
        return Named(Photos(self.transform), batch_size=4)

    def predict_step(self, batch):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fitted(transform=RECIPE, checkpoint=None):
    module = Module(transform)
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        tempfile.mkdtemp(dir="."), "{step}", every_n_train_steps=1, save_top_k=-1
    )
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, callbacks=saver, **QUIET)
    trainer.fit(module, ckpt_path=checkpoint)
    return module, trainer, Path(saver.dirpath)


@program
def lightning_fit_and_predict():
    module, trainer, _ = fitted()
    loader = trainer.train_dataloader
    return [*module.batches, *trainer.predict(module)], loader


@program
def lightning_resumes_in_mid_epoch():
    """torch's loader cannot resume, so the reference is the rest of its uninterrupted run."""
    module, trainer, folder = fitted(CENTER)
    if not isinstance(trainer.train_dataloader, rt.DataLoader):
        return module.batches[4:], trainer.train_dataloader
    module, trainer, _ = fitted(CENTER, folder / "step=4.ckpt")
    return module.batches, trainer.train_dataloader


@program
def plain_with_an_unsupported_lightning():
    with mock.patch.object(lightning, "__version__", "2.4"):
        module, trainer, _ = fitted()
    return module.batches, trainer.train_dataloader


@program
def fabric():
    loader = DataLoader(Photos(), 4, shuffle=True)
    loader = lightning.Fabric(accelerator="cpu").setup_dataloaders(loader)
    return two_epochs(loader), loader._dataloader


def as_lists(value):
    if isinstance(value, list | tuple):
        return [as_lists(part) for part in value]
    return [str(value.dtype), value.tolist()] if hasattr(value, "tolist") else value


def outcome_of(function):
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    try:
        batches, loader = function()
        assert isinstance(loader, DataLoader)
        return {"batches": as_lists(batches), "is_ours": isinstance(loader, rt.DataLoader)}
    except Exception:
        return {"error": traceback.format_exc()}


if __name__ == "__main__":
    before = {name: outcome_of(function) for name, function in PROGRAMS.items()}
    rt.install()
    rt.install()
    after = {name: outcome_of(function) for name, function in PROGRAMS.items()}
    with contextlib.suppress(rt.ArgumentError):
        DataLoader([1], decoder="fast")
        sys.exit("a bad value for one of our own arguments was accepted")
    Path(sys.argv[2]).write_bytes(pickle.dumps((before, after)))
