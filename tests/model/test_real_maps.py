"""The default model on real data, beside its simplest rival."""

import pandas as pd
from trials import county_means, fusion_set, held_out_stations, january, jura_cadmium, rmse

import ball_hausdorff as bh


def test_county_means_follow_the_cells_that_cover_them(real_map):
    state = real_map("pm25_california")
    counties, truth = county_means(state, real_map("us_counties"))
    found = bh.fit(state, "pm25").predict(counties, source="area", target="latent")
    assert rmse(found["mean"], truth) < 0.05
    assert pd.Series(truth, found.index).between(found["lower"], found["upper"]).mean() > 0.9


def test_many_cells_do_not_drown_californias_stations(real_map):
    fused, rivals = held_out_stations(fusion_set("pm25_california", real_map))
    assert fused["rmse"] < 1.02 * min(rivals)
    assert fused["coverage"] > 0.92


def test_nickel_and_zinc_predict_cadmium(real_map):
    assert jura_cadmium(real_map("jura"), ["ni", "zn"]) < 0.42


def test_time_helps_with_gaps_in_a_stations_record(real_map):
    assert january(real_map("pm10_germany_2005"), "readings")["ratio"] < 0.68


def test_scotlands_slope_is_the_published_one(real_map):
    lip = real_map("scotland_lip").assign(aff=lambda t: 10 * t["aff"])
    model = bh.fit(lip, "cases", covariates="aff", family="poisson", offset="expected")
    assert abs(model.params["aff"] - 0.365) < 0.134


def test_the_satellites_clouds_are_filled_along_their_direction(real_map):
    table = real_map("heaton_satellite")
    train, test = (table[table["split"] == name] for name in ("train", "test"))
    found = bh.fit(train, "temp").predict(test)
    assert rmse(found["mean"], test["temp"]) < 1.40
    assert 0.93 < test["temp"].between(found["lower"], found["upper"]).mean() < 0.97
