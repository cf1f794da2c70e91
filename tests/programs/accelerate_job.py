"""Goes through three epochs under Accelerate, resumes in both of its ways, and evaluates."""

import sys

from accelerate import Accelerator, skip_first_batches
from accelerate.utils import set_seed
from framework_loaders import loader_of, report, summary_of

FOLDER, OUTPUT, ACCELERATOR = sys.argv[1:]
accelerator = Accelerator(cpu=ACCELERATOR == "cpu", gradient_accumulation_steps=3)


def prepared(kind, seed=0, shuffle=True):
    set_seed(seed)
    return accelerator.prepare(loader_of(kind, FOLDER, shuffle))


def run(kind):
    loader, unbroken, states, syncs = prepared(kind), [], [], []
    for _ in range(3):
        for images, labels in loader:
            assert images.device.type == labels.device.type == accelerator.device.type
            unbroken.append(summary_of(images, labels))
            states.append(loader.state_dict())
            with accelerator.accumulate():
                syncs.append(accelerator.sync_gradients)
    assert syncs[len(loader) - 1] and len(unbroken) == 3 * len(loader)

    loader = prepared(kind)
    loader.set_epoch(1)
    rest = skip_first_batches(loader, 2)
    assert len(rest) == len(loader) - 2
    skipped = [summary_of(*batch) for one in (rest, loader) for batch in one]

    loader = prepared(kind, seed=1)
    loader.load_state_dict(states[len(loader) + 1])
    resumed = [summary_of(*batch) for _ in range(2) for batch in loader]

    def gathered(batches):
        return [
            label for _, some in batches for label in accelerator.gather_for_metrics(some).tolist()
        ]

    in_order = prepared(kind, shuffle=False)
    return {
        "accelerate": unbroken,
        "skipped": skipped,
        "accelerate resumed": resumed,
        "gathered": gathered(in_order),
        "gathered after skipping": gathered(accelerator.skip_first_batches(in_order, 2)),
        "states": states,
    }


report(OUTPUT, run)
