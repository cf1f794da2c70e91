"""`rt.install()` and `rocal-torch run`. They cannot be undone, so each runs in a subprocess."""

import pickle
import re
import signal
import textwrap

import pytest

from rocal_torch.cli import main
from tests.utils.loaders import output_of, python
from tests.utils.toolchain import ROOT

pytestmark = pytest.mark.thorough

JOB = ROOT / "tests/programs/install_job.py"
RUN = "-m", "rocal_torch", "run"


@pytest.fixture(scope="module")
def outcomes(folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("install") / "outcomes.pickle"
    output_of(python(JOB, folder, output, cwd=output.parent))
    return pickle.loads(output.read_bytes())


def test_install_changes_the_loader_but_not_the_batches(outcomes):
    """One test covers all the programs, so that parallel test workers do not repeat the job."""
    before, after = outcomes
    assert len(after) == len(re.findall("^@program", JOB.read_text(), re.MULTILINE))
    errors = [
        outcome["error"] for run in outcomes for outcome in run.values() if "error" in outcome
    ]
    assert not errors, "\n".join(errors)
    assert [name for name in before if before[name]["is_ours"] or not before[name]["batches"]] == []
    assert [name for name in after if after[name]["is_ours"] == name.startswith("plain_")] == []
    assert [name for name in after if after[name]["batches"] != before[name]["batches"]] == []


def write(path, program):
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(program))
    return path


def result_of(process):
    try:
        return *process.communicate(timeout=120), process.returncode
    finally:
        process.kill()


DESCRIBES_ITSELF = """
    import os, sys, __main__

    print(sys.argv, sys.path, __name__, __file__, __spec__ and __spec__.name, sorted(globals()))
    print(vars(__main__) is globals(), sys.flags, sys.stdout.write_through, "torch" in sys.modules)
    print(sys.modules["sitecustomize"].__file__)
    sys.exit(3) if "--exit" in sys.argv else 1 / 0
"""


@pytest.mark.parametrize(
    "options, words",
    [
        pytest.param([], ["code/train.py", "-h", "--", "-m", "a b", ""], id="script-that-raises"),
        pytest.param(["-u", "-B"], ["-m", "package.train", "--exit"], id="module-that-exits"),
    ],
)
def test_run_behaves_as_python(options, words, tmp_path, monkeypatch):
    write(tmp_path / "code/train.py", DESCRIBES_ITSELF)
    write(tmp_path / "package/train.py", DESCRIBES_ITSELF)
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "site/sitecustomize.py", "").parent))
    expected = result_of(python(*options, *words, cwd=tmp_path))
    assert "__main__" in expected[0] and expected[2] in (1, 3)
    assert result_of(python(*options, *RUN, *words, cwd=tmp_path)) == expected


def test_ctrl_c_reaches_the_script(tmp_path):
    script = write(tmp_path / "train.py", "import time; print(flush=True); time.sleep(100)")
    process = python(*RUN, script, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    _, error, status = result_of(process)
    assert status == -signal.SIGINT
    assert error.endswith("KeyboardInterrupt\n") and "rocal_torch" not in error


@pytest.mark.parametrize(
    "words, message",
    [
        ([], "Name the script or the module"),
        (["-m"], "Name the script or the module"),
        (["missing.py"], "The script missing.py does not exist"),
        (["--lr", "1", "train.py"], "Expected a script or -m, but got --lr"),
    ],
)
def test_run_explains_a_wrong_command_line(words, message, capsys):
    assert main(["run", *words]) == 2
    assert message in capsys.readouterr().err


OWN_DATASET = """
    import os, sys
    import torch
    from torch.utils.data import DataLoader

    class Numbers(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return torch.rand(1)

    def report(name, loader):
        is_ours = isinstance(loader, sys.modules["rocal_torch"].DataLoader)
        os.write(1, f"<{name} {is_ours} {len(list(loader))}>".encode())
"""


def reports_of(process):
    return sorted(re.findall("<(.*?)>", output_of(process)))


def test_spawned_processes_know_the_scripts_classes_and_get_our_loader(tmp_path):
    program = """
    def child(rank):
        report("child", DataLoader(Numbers(), 2))

    if __name__ == "__main__":
        torch.manual_seed(0)
        state = torch.get_rng_state()
        for method in ("spawn", "forkserver"):
            loader = DataLoader(Numbers(), 2, num_workers=1, multiprocessing_context=method)
            assert method != "spawn" or torch.equal(torch.get_rng_state(), state)
            report(method, loader)
        torch.multiprocessing.spawn(child)
    """
    script = write(tmp_path / "train.py", OWN_DATASET + program)
    assert reports_of(python(*RUN, script)) == ["child True 2", "forkserver True 2", "spawn True 2"]


def test_run_under_torchrun(tmp_path):
    program = """
    report(os.environ["RANK"] + sys.argv[1], DataLoader(Numbers(), 2))
    """
    script = write(tmp_path / "train.py", OWN_DATASET + program)
    assert reports_of(python(*RUN, script, "--lr", ranks=2)) == ["0--lr True 2", "1--lr True 2"]


def test_the_ranks_that_lightning_starts_get_our_loader(tmp_path):
    """The first loader is built in a hook, while Lightning has wrapped torch's constructor."""
    program = """
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def train_dataloader(self):
            return DataLoader(Numbers(), shuffle=True)

        def training_step(self, batch):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

        def on_train_end(self):
            report(f"rank {self.global_rank}", self.trainer.train_dataloader)

    options = {"logger": False, "enable_progress_bar": False, "max_epochs": 2}
    lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", **options).fit(Module())
    report("later", DataLoader(Numbers()))
    """
    script = write(tmp_path / "train.py", OWN_DATASET + program)
    expected = ["later True 4", "later True 4", "rank 0 True 2", "rank 1 True 2"]
    assert reports_of(python(*RUN, script, cwd=tmp_path)) == expected
