"""The real jobs whose scores are recorded. Each gives its scores by name, and lower is better."""

import json
from collections import defaultdict
from functools import partial

import numpy as np
from supports import COUNTS, OTHER_COUNTS, grouped_units, recovered

import ball_hausdorff as bh

LEAGUE = (
    *("ames", "bcef", "coalash", "dublin", "gambia", "gartner", "guerry", "lake", "meuse"),
    *("moose", "moss_zn", "na_rain", "parana", "rongelap", "sic2004_joker", "sulfate"),
    *("us_college", "wolfcamp"),
)
#: The peers that ran on every set, and the entry that is our own.
PEERS = ("gstat", "mgcv", "gpboost", "forest", "forest_kriging")
RELEASE = "058b2ee"


def league_entry(data_file, name):
    """A set's response, covariates and options, and the scores of the peers."""
    return json.loads(data_file("league/index.json").read_text(encoding="utf-8"))[name]


def league_scores(name, real_map, data_file, is_flexible):
    """Those of the default call, or of the one with every curve and a fitted transform."""
    entry = league_entry(data_file, name)
    options = {"covariates": entry["covariates"], **entry["options"]}
    if is_flexible:
        options = {"smooth": entry["covariates"], **(entry["options"] or {"transform": "auto"})}
    table = real_map(f"league/{name}")
    return bh.cross_validate(table, entry["response"], folds="fold", **options).scores.iloc[0]


def default_call(name, real_map, data_file):
    return league_scores(name, real_map, data_file, False)[["rmse", "crps"]].to_dict()


def flexible_call(name, real_map, data_file):
    scores = league_scores(name, real_map, data_file, True)
    assert scores["coverage"] > 0.88, name
    return scores[["rmse", "crps"]].to_dict()


def satellite_competition(real_map, data_file):
    table = real_map("heaton_satellite").query("split != 'missing'")
    folds = table["split"].where(table["split"] == "test")
    found = bh.cross_validate(table, "temp", folds=folds)
    return found.scores.loc["overall", ["rmse", "crps"]].to_dict()


def malaria(real_map, data_file):
    found = bh.cross_validate(
        real_map("madagascar_districts").dropna(),
        "cases",
        folds="region",
        family="poisson",
        fine=data_file("madagascar.tif"),
        weights="population",
        covariates=["Elevation", "EVI", "LSTmean"],
    )
    return found.scores.loc["overall", ["rmse", "crps"]].to_dict()


def downscaled_counts(trials, real_map, data_file):
    """The RMSE of each, over that of plain sharing."""
    scores = {}
    for name, crs, parent, column, options in trials:
        units, parent = grouped_units(real_map(name), crs, parent, column)
        label = " ".join([name, column, *options.values()])
        scores[label] = recovered(units, crs, parent, column, options)[0]
    return scores


#: By the name of a family of jobs, each of its jobs.
JOBS = {
    "league": {name: partial(default_call, name) for name in LEAGUE},
    "flexible": {name: partial(flexible_call, name) for name in LEAGUE},
    "readme": {"satellite": satellite_competition, "malaria": malaria},
    "downscale": {
        "seven": partial(downscaled_counts, COUNTS),
        "others": partial(downscaled_counts, OTHER_COUNTS),
    },
}


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def over_peers(record, data_file):
    """The geometric means of a ``record`` over each peer's RMSE, and each set's best scores."""
    ratios = defaultdict(list)
    for name in LEAGUE:
        entry = league_entry(data_file, name)
        for score in ("rmse", "crps"):
            peers = {peer: value for peer, value in entry[score].items() if peer != RELEASE}
            ratios[f"best {score}"].append(record[f"{name}: {score}"] / min(peers.values()))
        for peer in PEERS:
            ratios[peer].append(record[f"{name}: rmse"] / entry["rmse"][peer])
    return {name: geometric_mean(values) for name, values in ratios.items()}
