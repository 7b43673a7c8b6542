"""What holds for all plots: axes, colours, labels and room."""

import tracemalloc
from itertools import combinations, pairwise

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from inference import plots
from ppl_models import AspectBernoulli

AXES_NEEDED = {"profiles": 1, "memberships": 1, "noise_share": 1, "trace": 1, "corrections": 2}
AXES_NEEDED |= {"top_attributes": 4, "checks": 4, "profile_images": 4}
LABELLED = ["profiles", "top_attributes", "memberships", "corrections"]
# Machado, Oliveira and Fernandes's matrices at full severity, on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("name", AXES_NEEDED)
def test_plots_draw_on_given_axes_and_leave_global_state(small, name):
    given, before = Figure().subplots(1, AXES_NEEDED[name]), dict(matplotlib.rcParams)
    options = {"image_shape": (3, 4)} if name == "profile_images" else {}
    returned = getattr(plots, name)(small, ax=given, **options)
    assert list(np.ravel(returned)) == list(np.ravel(given))
    assert all(ax.has_data() for ax in np.ravel(given))
    assert not pyplot.get_fignums()
    assert dict(matplotlib.rcParams) == before


def test_a_component_has_one_colour_and_name_everywhere(small):
    named = small.rename_components({0: "woodland", 1: "steppe"})
    colors, names = list(plots.component_colors(named)), ["woodland", "steppe", "2", "3 (absence phantom)"]
    assert len(set(to_rgb(colors[3]))) == 1
    assert len(set(colors)) == 4
    tiles = plots.profile_images(named, image_shape=(3, 4))
    assert [to_hex(tile.spines["top"].get_edgecolor()) for tile in tiles] == colors
    assert [tile.get_title() for tile in tiles] == names
    assert [to_hex(ax.lines[0].get_color()) for ax in plots.top_attributes(named)] == colors
    legend = plots.memberships(named).get_legend()
    assert [to_hex(patch.get_facecolor()) for patch in legend.legend_handles] == colors[::-1]
    assert [text.get_text() for text in legend.get_texts()] == names[::-1]
    for ax in (plots.profiles(named), plots.memberships(named, stacked=False)):
        assert [label.get_text() for label in ax.get_yticklabels()] == names
        assert colors in [list(map(to_hex, each.get_facecolor())) for each in ax.collections]


@pytest.fixture(scope="module")
def palette(fit_at):
    """The colours of both phantoms, and of the 30 components after which they repeat."""
    params = {"profiles": 0.1 + 0.8 * np.eye(30), "memberships": np.full((30, 32), 1 / 32)}
    return plots.component_colors(fit_at(AspectBernoulli(32, ("absence", "presence")), np.eye(30), params))


@pytest.mark.parametrize("vision", VISIONS)
def test_colours_stay_apart_for_the_colour_blind(palette, vision):
    rgb = np.array([to_rgb(color) for color in palette])
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    to_xyz = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
    xyz = (linear @ np.transpose(VISIONS[vision])).clip(0, 1) @ to_xyz.T / to_xyz.sum(1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    lab = np.c_[116 * y, 500 * (x - y), 200 * (y - z)]
    # About 2.3 is just noticeable.
    assert min(np.linalg.norm(one - other) for one, other in combinations(lab, 2)) > 10


@pytest.mark.parametrize("name", LABELLED)
def test_labels_are_drawn_as_they_are(planted, name, tmp_path):
    labels = ["$x^$", "$a_b$", "_under", r"\$5", "two\x01parts"]
    result = planted(5, 5, 2, labels=labels).rename_components(["_$k^$", "noise"])
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        np.ravel(getattr(plots, name)(result))[0].figure.savefig(tmp_path / "plot.svg")
    drawn = (tmp_path / "plot.svg").read_text()
    for label in [*labels[:4], "two parts"] + ["_$k^$"] * (name != "corrections"):
        assert f">{label}</text>" in drawn


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1, 2), (5, 4, 2), (5000, 60, 30)])
def test_labels_neither_collide_nor_leave_the_figure(planted, shape):
    result = planted(*shape, draws=2)
    drawn = [plots.profiles(result), plots.memberships(result, group_by="region"), *plots.corrections(result)]
    drawn += [plots.memberships(result, order_by="age"), plots.top_attributes(result, 3)[-1]]
    for figure in {ax.figure for ax in drawn}:
        figure.draw_without_rendering()
    for ax in drawn:
        assert ax.get_window_extent().height > 0.35 * ax.figure.dpi
        assert ax.figure.bbox.padded(1).count_contains(ax.get_tightbbox().corners()) == 4
        for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
            boxes = [label.get_window_extent().padded(-0.5) for label in labels]
            assert not any(one.overlaps(other) for one, other in pairwise(boxes))


@pytest.mark.slow
def test_a_large_sparse_table_is_never_made_dense(planted):
    result = planted(10_000, 2500, 4, draws=0, height=0.05)
    tracemalloc.start()
    for plot in (plots.profiles, plots.memberships, plots.noise_share, plots.corrections):
        plot(result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 2500


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("memberships", {"group_by": "country"}, "group_by must be a metadata column .'age', 'region'."),
        ("profiles", {"attributes": ["genus 99"]}, "not 'genus 99'"),
        ("profiles", {"top": 0}, "top must be"),
        ("profile_images", {}, "Pass image_shape"),
        ("profile_images", {"image_shape": (5, 5)}, "product is 12"),
        ("corrections", {"rows": ["nowhere"]}, "not 'nowhere'"),
        ("corrections", {"ax": Figure().subplots()}, "needs 2 matplotlib axes"),
        ("comparison", {}, "table that compare returns"),
    ],
)
def test_bad_arguments_name_the_cause(small, name, options, words):
    with pytest.raises(ValueError, match=words):
        getattr(plots, name)(small, **options)


def test_too_many_groups_are_refused(planted):
    with pytest.raises(ValueError, match=r"400 groups.*order_by"):
        plots.memberships(planted(400, 4, 2), group_by="age")


@pytest.mark.parametrize("name", AXES_NEEDED)
def test_a_table_in_place_of_a_fit_is_refused(small, name):
    with pytest.raises(ValueError, match="fit"):
        getattr(plots, name)(small.data)
