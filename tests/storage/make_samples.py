"""Adds samples to a folder, with what they give: make_samples.py FOLDER [NAME ...].

Run it with the release that writes the folder's format, and with tests/ on the path.
"""

import json
import sys
from pathlib import Path

from every_model import OPTIONS, survey

import ball_hausdorff as bh

SHORT_RUN = {"chains": 1, "warmup": 100, "draws": 20, "seed": 1}
MAKERS = {
    **{
        name: lambda name=name: bh.fit(survey(45), **OPTIONS[name])
        for name in ("default", "neighbours", "log", "poisson", "dates", "blocks")
    },
    "tweedie": lambda: bh.fit(survey(45), "cases", family="tweedie", offset="people"),
    "count_posterior": lambda: bh.stan.sample(survey(45), **OPTIONS["poisson"], **SHORT_RUN),
}


def record(model, name):
    new = survey(4, seed=1)
    latent = model.predict(new, target="latent")
    gave = {
        "params": model.params.to_dict(),
        "columns": new[["height", "soil", "people", "se"]].to_dict("list"),
        "wkt": new.geometry.to_wkt(rounding_precision=-1).tolist(),
        "crs": 4326,
        **latent[["source", "mean", "sd"]].to_dict("list"),
        "observed": model.predict(new)["mean"].tolist(),
    }
    gave["columns"]["day"] = list(map(str, new["day"].dt.tz_convert("UTC")))
    if name in ("poisson", "count_posterior"):
        gave["risk"] = model.relative_risk(reference=1)["mean"].tolist()
    return gave


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    listing = folder / "expected.json"
    expected = json.loads(listing.read_text()) if listing.exists() else {}
    for name in sys.argv[2:] or MAKERS:
        model = MAKERS[name]()
        model.save(folder / f"{name}.npz")
        expected[name] = record(model, name)
    listing.write_text(json.dumps(expected))
