"""Rewrites JPEGs with any scan script, using libjpeg's own jpegtran."""

import shutil
import subprocess
import tempfile
from itertools import pairwise

from tests.utils.toolchain import missing

# Each scan is "components: first-last, previous bit, bit".
SCRIPTS = {
    "a scan for each component": "0; 1; 2;",
    "luma, then interleaved chroma": "0; 1 2;",
    "chroma first": "2; 0 1;",
    "bands without refinement": """0: 0-0,0,0; 1: 0-0,0,0; 2: 0-0,0,0; 0: 1-8,0,0; 1: 1-63,0,0;
        2: 1-63,0,0; 0: 9-63,0,0;""",
    "like mozjpeg": """0 1 2: 0-0,0,0; 0: 1-8,0,2; 1: 1-8,0,0; 2: 1-8,0,0; 0: 9-63,0,2;
        0: 1-63,2,1; 0: 1-63,1,0; 1: 9-63,0,0; 2: 9-63,0,0;""",
}


def random_script(rng):
    """Returns a complete progressive script, with random bands, precisions and order."""
    dc_bit = int(rng.integers(3))
    groups = [["0 1 2"], ["0", "1 2"], ["0", "1", "2"], ["0 2", "1"]][rng.integers(4)]
    scans = [f"{group}: 0-0,0,{dc_bit}" for group in groups]
    chains = [[f"0 1 2: 0-0,{bit + 1},{bit}" for bit in reversed(range(dc_bit))]]
    for component in range(3):
        edges = sorted({1, 64, *rng.integers(2, 64, rng.integers(3)).tolist()})
        for first, end in pairwise(edges):
            band, top = f"{component}: {first}-{end - 1}", int(rng.integers(4))
            refinements = [f"{band},{bit + 1},{bit}" for bit in reversed(range(top))]
            chains.append([f"{band},0,{top}", *refinements])
    while chains := [chain for chain in chains if chain]:
        scans.append(chains[rng.integers(len(chains))].pop(0))
    return "; ".join(scans) + ";"


def rescanned(jpeg, script, restart_interval=0):
    if not shutil.which("jpegtran"):
        missing("jpegtran, from libjpeg-turbo's programs")
    with tempfile.NamedTemporaryFile("w") as file:
        print(script, file=file, flush=True)
        command = ["jpegtran", "-scans", file.name, "-restart", f"{restart_interval}B"]
        return subprocess.run(command, input=jpeg, capture_output=True, check=True).stdout
