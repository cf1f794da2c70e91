"""Four ranks in two tensor-parallel pairs, under Fabric and under Accelerate."""

import torch
from accelerate import PartialState
from accelerate.data_loader import prepare_data_loader
from framework_loaders import RANDOM, numbered
from lightning.fabric import Fabric
from lightning.fabric.strategies import ModelParallelStrategy
from scenarios import FOLDER, dataset, run_all, scenario, summary
from torch.utils import data
from torchvision import datasets

import rocal_torch as rt

strategy = ModelParallelStrategy(
    lambda model, _: model, data_parallel_size=2, tensor_parallel_size=2
)
fabric = Fabric(accelerator="cpu", devices=4, strategy=strategy)
fabric.launch()


def loaders():
    """Only PyTorch datasets need equal seeds, as they do under torch's loader."""
    yield rt.DataLoader(dataset(32), 4, True)
    torch.manual_seed(0)
    theirs = numbered(datasets.ImageFolder, FOLDER, RANDOM)
    yield rt.DataLoader(data.Subset(theirs, range(32)), 4, True)


@scenario
def fabric_mesh():
    torchs = (data.DataLoader(dataset(32, shuffle=True), 4) for _ in "a")
    prepared = (fabric.setup_dataloaders(one) for some in (loaders(), torchs) for one in some)
    return [[summary(loader) for _ in range(2)] for loader in prepared]


@scenario
def accelerate_mesh():
    PartialState(cpu=True)
    mesh = torch.distributed.init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp_shard", "tp"))
    prepared = (prepare_data_loader(loader, torch_device_mesh=mesh) for loader in loaders())
    return [[summary(loader) for _ in range(2)] for loader in prepared]


run_all(new_groups=False)
