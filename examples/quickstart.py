"""The ball-Hausdorff matrix of a map: North Carolina's counties, or the file that you name."""

import argparse
from importlib.util import find_spec
from pathlib import Path

import geopandas as gpd
import numpy as np

import ball_hausdorff as bh

#: Rows whose matrix is printed and searched. All the rows are enclosed.
SHOWN = 2000


def north_carolina() -> gpd.GeoDataFrame:
    # Importing libpysal would fetch its list of remote data sets.
    package = find_spec("libpysal")
    if package is None or package.origin is None:
        raise SystemExit('name a map file, or install the sample map: pip install ".[examples]"')
    return (
        gpd.read_file(Path(package.origin).parent / "examples/sids2/sids2.shp")
        .set_crs(4267, allow_override=True)
        .set_index("NAME")
    )


def read(file: str) -> gpd.GeoDataFrame:
    # The GDAL that geopandas installs has no Parquet driver.
    is_parquet = Path(file).suffix.lower() in (".parquet", ".geoparquet", ".pq")
    if is_parquet and find_spec("pyarrow") is None:
        raise SystemExit('GeoParquet needs pyarrow: pip install ".[examples]"')
    return gpd.read_parquet(file) if is_parquet else gpd.read_file(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", nargs="?", help="GeoParquet, or anything that geopandas.read_file opens"
    )
    file = parser.parse_args().file
    gdf = north_carolina() if file is None else read(file)

    balls = bh.balls(gdf)
    print(balls)
    print(balls.to_geodataframe().head(), end="\n\n")

    distances = bh.pairwise(balls[:SHOWN])
    print(f"bh among the first {len(distances)} rows, in the unit of the radii:")
    print(np.array2string(distances, precision=1, suppress_small=True, threshold=25), end="\n\n")
    for row in np.argsort(distances[:1].ravel())[1:4]:
        print(f"{gdf.index[0]} to {gdf.index[row]}: {distances[0, row]:,.1f}")


if __name__ == "__main__":
    main()
