"""Says how many of a loader's images are deferred, and which code kept the others from it."""

import linecache

from ..._deferred.recorder import CallSite
from ..._log import inform_once, warn_once
from .history import History

_MOST_CAUSES = 5


def describe(history: History) -> list[str]:
    notes = history.notes
    forced, declined = notes.forced.total(), notes.declined.total()
    if not (total := notes.opened + declined):
        if history.deferred_batches:
            return ["its images were opened earlier and kept, and are deferred"]
        return ["no image is deferred, since its code opens none with Pillow or torchvision.io"]
    deferred = max(notes.opened - forced, 0)
    batches = f"{history.batches} batch{'es' * (history.batches != 1)}"
    lines = [
        f"{deferred} of {total} images in {batches} were deferred ({100 * deferred // total}%)"
    ]
    lines += [f"  {count} {_cause(site)}" for site, count in notes.forced.most_common(_MOST_CAUSES)]
    lines += [f"  {count} {reason}" for reason, count in notes.declined.most_common()]
    return lines


def _cause(site: CallSite | None) -> str:
    if site is None:
        return "were decoded early, since the batch holds them as PIL images or unusual views"
    text = f"were decoded by the real library for {site.file}:{site.line}"
    if code := linecache.getline(site.file, site.line).strip():
        text += f", `{code}`"
    return f"{text}, in {site.through}" if site.through else text


def announce(dataset: str, history: History) -> None:
    """After the first batch, logs a warning if most of its images were not deferred."""
    notes = history.notes
    if not (notes.opened or notes.declined or history.deferred_batches):
        inform_once(
            f"{dataset} is loaded as fast as by torch's DataLoader: {describe(history)[0]}."
        )
    elif not history.deferred_batches or 2 * notes.forced.total() > notes.opened:
        causes = "; ".join(line.strip() for line in describe(history))
        warn_once(f"{dataset} is little or no faster than with torch's DataLoader: {causes}.")
