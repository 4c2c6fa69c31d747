"""Draws a map's balls, and bh against the Hausdorff distance, as in the README."""

import argparse

from matplotlib import pyplot
from quickstart import north_carolina, read

import ball_hausdorff as bh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a map; by default North Carolina's counties")
    parser.add_argument("--picture", default="balls.png", help="where to save the picture")
    options = parser.parse_args()
    gdf = north_carolina() if options.file is None else read(options.file)

    figure, (left, right) = pyplot.subplots(
        1, 2, figsize=(11, 3.4), width_ratios=[2.6, 1], layout="constrained"
    )
    bh.plot.balls(gdf, ax=left).set_title("Each region's smallest enclosing ball")
    bh.plot.distances(gdf, ax=right).set_title("Every pair of regions")
    figure.savefig(options.picture, dpi=110)
    print(f"saved {options.picture}")


if __name__ == "__main__":
    main()
