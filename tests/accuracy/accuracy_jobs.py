"""The real jobs whose scores are recorded. Each gives its scores by name, and lower is better."""

import json
from functools import partial

import numpy as np
from supports import COUNTS, OTHER_COUNTS, grouped_units, recovered

import ball_hausdorff as bh

LEAGUE = (
    *("ames", "bcef", "coalash", "dublin", "gambia", "gartner", "guerry", "lake", "meuse"),
    *("moose", "moss_zn", "na_rain", "parana", "rongelap", "sic2004_joker", "sulfate"),
    *("us_college", "wolfcamp"),
)


def league_entry(data_file, name):
    """A set's response, covariates and options, and the scores of the peers."""
    return json.loads(data_file("league/index.json").read_text(encoding="utf-8"))[name]


def default_call(name, real_map, data_file):
    entry = league_entry(data_file, name)
    options = {"covariates": entry["covariates"], **entry["options"]}
    found = bh.cross_validate(
        real_map(f"league/{name}"), entry["response"], folds="fold", **options
    )
    return found.scores.loc["overall", ["rmse", "crps"]].to_dict()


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
    "readme": {"satellite": satellite_competition, "malaria": malaria},
    "downscale": {
        "seven": partial(downscaled_counts, COUNTS),
        "others": partial(downscaled_counts, OTHER_COUNTS),
    },
}


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))
