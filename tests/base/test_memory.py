"""The guard against work that does not fit."""

import subprocess
import sys

import numpy as np
import pytest

import ball_hausdorff as bh
from ball_hausdorff._base import _memory

MB = 10**6
LAYOUTS = {
    "0::/slurm/job/step": ("", "memory.max", "max", "anon {}\nfile {}\nshmem {}"),
    "5:cpu:/\n4:memory:/slurm/job/step\n0::/": (
        "memory",
        "memory.limit_in_bytes",
        str(2**63 - 4096),
        "total_rss {}\ntotal_cache {}\ntotal_shmem {}",
    ),
}

if sys.platform == "linux":

    @pytest.mark.parametrize("membership", LAYOUTS)
    @pytest.mark.parametrize("limited", ["", "slurm/job", "slurm/job/step"])
    @pytest.mark.parametrize(("held", "left"), [(30, 60), (95, 0)])
    def test_a_limit_on_any_enclosing_group_counts_but_not_its_files_pages(
        tmp_path, monkeypatch, membership, limited, held, left
    ):
        folder, limit, unlimited, counts = LAYOUTS[membership]
        (tmp_path / "membership").write_text(membership)
        for group in ("", "slurm", "slurm/job", "slurm/job/step"):
            (path := tmp_path / folder / group).mkdir(exist_ok=True)
            (path / limit).write_text(f"{100 * MB if group == limited else unlimited}\n")
            (path / "memory.stat").write_text(counts.format(held * MB, 55 * MB, 10 * MB))
        monkeypatch.setattr(_memory, "_MEMBERSHIP", tmp_path / "membership")
        monkeypatch.setattr(_memory, "_CGROUPS", tmp_path)
        with pytest.raises(MemoryError, match=f"needs 72 MB, but {left} MB is available"):
            bh.pairwise(np.zeros((3000, 2)))

    @pytest.mark.parametrize(("kind", "field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
    def test_a_limit_on_the_address_space_gives_an_error_and_no_abort(kind, field):
        program = f"""
import resource, numpy as np, psutil, shapely, ball_hausdorff as bh
lines = shapely.linestrings(np.random.default_rng(0).random((2, 1_000_000, 2)))
bh.pairwise(lines)
limit = psutil.Process().memory_info().{field} + 150_000_000
resource.setrlimit(resource.{kind}, (limit, limit))
bh.pairwise(lines, metric="hausdorff")
"""
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        assert "MemoryError: an index of 2,000,000 vertices needs" in done.stderr
