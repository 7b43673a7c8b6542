"""Each plot draws the fit's own numbers, under the right labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.patches import StepPatch

from inference import check, clean_memberships, denoise, noise_share, plots, top_attributes
from ppl_models import AspectBernoulli


def texts(labels):
    return [label.get_text() for label in labels]


def bars(ax):
    """The heights of the bars, by colour."""
    steps = [patch for patch in ax.patches if isinstance(patch, StepPatch)]
    return {to_hex(s.get_facecolor()): s.get_data().values - s.get_data().baseline for s in steps}


def test_heat_map_cells_are_the_profiles_of_their_labels(small):
    ax = plots.profiles(small, top=6)
    shown = small.params["profiles"].sel(attribute=texts(ax.get_xticklabels()))
    np.testing.assert_array_equal(ax.images[0].get_array(), shown)
    assert list(shown.argmax("component")) == [0, 0, 1, 1, 2, 2]
    chosen = plots.profiles(small, attributes=["genus 5", "genus 1"])
    np.testing.assert_array_equal(chosen.images[0].get_array(), small.params["profiles"][:, [5, 1]])


def test_tiles_are_the_profiles_row_by_row(small):
    tiles = plots.profile_images(small, image_shape=(3, 4))
    drawn = [tile.images[0].get_array() for tile in tiles]
    np.testing.assert_array_equal(drawn, small.params["profiles"].to_numpy().reshape(4, 3, 4))
    assert len({tile.images[0].get_clim() for tile in tiles}) == 1


@pytest.mark.parametrize("by", ["probability", "distinctiveness"])
def test_top_attributes_match_the_table(small, by):
    table = top_attributes(small, 4, by=by)
    for ax, k in zip(plots.top_attributes(small, 4, by=by), small.components, strict=True):
        rows = table[table["component"] == k]
        if (k, by) == (3, "distinctiveness"):
            assert (texts(ax.get_yticklabels()), texts(ax.texts)) == ([], ["A phantom"])
            continue
        assert texts(ax.get_yticklabels()) == list(rows["attribute"])
        np.testing.assert_allclose(ax.lines[0].get_xdata(), rows["estimate"])
        np.testing.assert_allclose(
            np.array(ax.collections[0].get_segments())[..., 0], rows[["lower", "upper"]]
        )


@pytest.mark.parametrize("clean", [False, True])
def test_bars_follow_a_series_joined_by_label(small, clean):
    ages = small.data.metadata["age"]
    drawn = bars(plots.memberships(small, order_by=ages.iloc[::-1], clean=clean))
    table = clean_memberships(small) if clean else small.params["memberships"].to_pandas()
    assert len(drawn) == table.shape[1]
    for component, color in plots.component_colors(small)[table.columns].items():
        np.testing.assert_allclose(drawn[color], table.loc[ages.sort_values().index, component], atol=1e-12)


def test_merged_bars_keep_each_groups_total(planted):
    result = planted(1500, 8, 3, draws=0)
    ax = plots.memberships(result, group_by="region")
    edges, regions = ax.patches[0].get_data().edges, result.data.metadata["region"]
    in_first = edges[1:] <= (regions == "r0").sum()
    totals = result.params["memberships"].to_pandas()[regions == "r0"].sum()
    assert len(edges) < 700
    assert texts(ax.get_xticklabels()) == ["r0", "r1"]
    for component, color in plots.component_colors(result).items():
        assert (bars(ax)[color] * np.diff(edges))[in_first].sum() == pytest.approx(totals[component])


def test_groups_come_in_natural_or_category_order_with_missing_last(small):
    units = pd.Series(["MN10", "MN2", None] * 10, small.data.observations)
    assert texts(plots.memberships(small, group_by=units).get_xticklabels()) == ["MN2", "MN10", "missing"]
    ordered = units.astype(pd.CategoricalDtype(["MN10", "MN2"]))
    assert texts(plots.memberships(small, group_by=ordered).get_xticklabels()) == ["MN10", "MN2", "missing"]


def test_bars_are_named_and_a_numeric_order_is_marked_at_its_values(planted):
    result = planted(110, 8, 3, draws=0)
    ages = np.exp(result.data.metadata["age"] / 9).sort_values()
    ax = plots.memberships(result, order_by=ages)
    assert texts(ax.get_xticklabels(minor=True)) == list(ages.index)
    marks = texts(ax.get_xticklabels())
    assert len(marks) == 9
    assert max(map(len, marks)) <= 3
    np.testing.assert_allclose(ax.get_xticks(), np.searchsorted(ages, list(map(float, marks))), atol=0.5)
    assert len(plots.memberships(result).get_xticklabels()) == 110
    assert len(plots.memberships(result, group_by="region").get_xticklabels(minor=True)) == 110


def test_corrections_pair_the_record_with_denoise(small):
    left, right = plots.corrections(small, rows=["site 7", "site 2"])
    cells = texts(left.get_yticklabels()), texts(left.get_xticklabels())
    assert cells[0] == ["site 7", "site 2"]
    np.testing.assert_array_equal(left.images[0].get_array(), small.data.to_frame().loc[cells])
    np.testing.assert_allclose(right.images[0].get_array(), denoise(small).loc[cells])


def test_image_strips_start_with_the_most_changed(small):
    _, strip = plots.corrections(small, image_shape=(3, 4))
    cleaned = denoise(small)
    most = (cleaned - small.data.to_frame()).abs().sum(axis=1).idxmax()
    assert texts(strip.get_xticklabels())[0] == most
    np.testing.assert_allclose(strip.images[0].get_array()[:, :4].ravel(), cleaned.loc[most])


def test_missing_cells_are_not_drawn_as_zeros(small):
    gappy = replace(small, bound=small.model.bind(small.data.without_cells([0], [3])))
    left, _ = plots.corrections(gappy)
    assert left.images[0].get_array().mask.sum() == 1
    assert texts(left.get_legend().get_texts()) == ["Missing"]


def test_noise_share_is_set_against_row_sums(small):
    points = plots.noise_share(small).collections[0].get_offsets()
    np.testing.assert_allclose(
        points, np.c_[small.data.to_frame().sum(axis=1), noise_share(small)["absence"]]
    )


def test_trace_draws_each_run_to_its_end(small):
    for line, (_, run) in zip(plots.trace(small).lines, small.trace.items(), strict=True):
        np.testing.assert_array_equal(line.get_ydata(), run.dropna())


def test_comparison_has_a_line_for_each_family_and_rings_the_recommended():
    names = ["MCMM(4, mixing='noisy_or')", "MCMM(2, mixing='noisy_or')", "AspectBernoulli(2)"]
    columns = {
        "model": names,
        "n_components": [4, 2, 2],
        "log_loss": [0.3, 0.31, 0.35],
        "se": [0, 0.01, 0.01],
    }
    ax = plots.comparison(pd.DataFrame(columns).assign(baseline=0.6, recommended=[False, True, False]))
    assert texts(ax.get_legend().get_texts()) == [
        "MCMM(mixing='noisy_or')",
        "AspectBernoulli",
        "Recommended",
        "Column means, off scale: 0.600",
    ]
    assert ax.containers[0].lines[0].get_xydata().tolist() == [[2, 0.31], [4, 0.3]]
    assert [line.get_xydata().tolist() for line in ax.lines if line.get_mfc() == "none"] == [[[2, 0.31]]]


def test_check_panels_carry_the_verdicts(small):
    verdicts = set()
    for arguments in [(small,), (AspectBernoulli(2, profile_prior=(50, 1)), small.data)]:
        for ax, (name, ok) in zip(plots.checks(*arguments), check(*arguments)["ok"].items(), strict=True):
            assert ax.get_title("left").startswith(f"{name.capitalize()}: {'passes' if ok else 'fails'}")
            verdicts.add(ok)
    assert verdicts == {True, False}
