"""What the package shows, and what it loads."""

import inspect
import subprocess
import sys

import ball_hausdorff as bh


def printed(program):
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()


def test_distances_load_no_more_than_geopandas_does():
    program = """
import sys, geopandas
before = set(sys.modules)
import ball_hausdorff as bh
bh.distance([[0, 0]], [[3, 4]])
print({name for name in set(sys.modules) - before if "." not in name} - sys.stdlib_module_names)
"""
    assert printed(program) == "{'ball_hausdorff'}"


def test_dir_lists_the_public_names_and_the_extras():
    shown = {name for name in dir(bh) if not name.startswith("__")}
    assert shown == {*bh.__all__, "dask", "plot", "raster", "sklearn", "stan"}


def test_help_works_without_the_extras():
    program = """
import sys
sys.modules.update(dict.fromkeys(["dask", "matplotlib", "sklearn", "xarray"]))
import ball_hausdorff as bh
help(bh)
"""
    assert "cross_validate(" in printed(program)


def test_signatures_do_not_spell_out_numpys_aliases():
    for public in (bh.balls, bh.Balls, bh.Balls.embed, bh.Torus):
        assert "numpy." not in str(inspect.signature(public))
