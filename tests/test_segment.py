"""`segment`, and the same through the command line."""

from itertools import product
from pathlib import Path

import dask
import dask.array as da
import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
import xarray as xr
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasters import save
from scipy.ndimage import gaussian_filter

import dfcm
from dfcm import KMFCM, FuzzyCMeans, GathGeva, PSOFuzzyCMeans, io, segment
from dfcm.cli import commands
from dfcm.cli.parser import parse
from dfcm.imaging.slabs import Slabs
from dfcm.imaging.spatial import Filter

pytestmark = pytest.mark.filterwarnings("ignore::dfcm.ClusteringWarning", "error::RuntimeWarning")

RNG = np.random.default_rng(0)
Y, X = np.mgrid[-1:1:120j, -1:1:100j]
TRUTH = (np.hypot(Y - 0.1, X) * 7).astype(int) % 3
CLEAN, GAIN = np.array([60.0, 100, 140])[TRUTH], 1 + 0.2 * Y + 0.1 * X * Y
INSIDE = np.hypot(Y, X) < 1.2
NOISY = (CLEAN * GAIN + RNG.normal(0, 12, Y.shape)).astype("f4")
ALL = {"spatial": True, "bias_field": True, "smooth": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fcm(c=3, **settings):
    return FuzzyCMeans(c, random_state=0, **settings)


def right(result):
    return np.mean((result.labels == TRUTH)[INSIDE])


def naive_filter(image, near, sigmas, pulls):
    """The formulas of the manual, a pixel at a time."""
    grid, valid = image.shape[:-1], np.isfinite(image).all(axis=-1)

    def around(at):
        for move in product((-1, 0, 1), repeat=len(grid)):
            other = tuple(np.add(at, move))
            if all(0 <= k < n for k, n in zip(other, grid, strict=True)) and valid[other]:
                yield other, np.count_nonzero(move), np.where(move, near / 2, 1).prod()

    guide, filtered = image.copy(), image.copy()
    for at in zip(*np.nonzero(valid), strict=True):
        if faces := [(image[other], w) for other, steps, w in around(at) if steps == 1]:
            values, weights = zip(*faces, strict=True)
            guide[at] += pulls * (np.average(values, 0, weights) - image[at])
    for at in zip(*np.nonzero(valid), strict=True):
        others, _, weights = zip(*around(at), strict=True)
        squares = [np.mean(((guide[other] - guide[at]) / sigmas) ** 2) for other in others]
        filtered[at] = np.average(
            [image[k] for k in others], 0, weights * np.exp(-2 * np.array(squares))
        )
    return filtered


@pytest.mark.parametrize(("shape", "spacing"), [((30, 41, 2), (1, 1)), ((9, 12, 10, 1), (2, 1, 1))])
def test_the_filter_follows_its_formulas(shape, spacing):
    units = np.array([1, 500])[: shape[-1]]
    image = (RNG.normal(size=shape) + 1e6 + 5 * (np.indices(shape)[1] > 5)) * units
    image[RNG.random(shape) < 0.02] = np.nan
    found = Filter.of(Slabs.of(image, spacing))
    assert_allclose(found.sigmas, units, rtol=0.2)
    expected = naive_filter(image, (1 / np.array(spacing)) ** 2, found.sigmas, found.pulls)
    assert_allclose(found.apply(image) / units, expected / units, atol=0.01, rtol=0)


def test_each_option_does_its_part():
    plain = segment(NOISY, fcm(), mask=INSIDE)
    assert right(plain) < 0.85
    assert [finding.code for finding in plain.model.findings_][-1] == "speckle"
    assert "spatial=True" in plain.model.warnings_[-1]
    assert plain.bias_field is None

    both = segment(NOISY, fcm(), mask=INSIDE, spatial=True, bias_field=True)
    assert right(both) > 0.97
    for alone in {"spatial": True}, {"bias_field": True}:
        one = right(segment(NOISY, fcm(), mask=INSIDE, **alone))
        assert right(plain) + 0.02 < one < right(both) - 0.02
    assert_allclose(both.bias_field[INSIDE], (GAIN / GAIN[INSIDE].mean())[INSIDE], atol=0.03)
    assert_allclose(both.corrected[INSIDE], (NOISY / both.bias_field)[INSIDE])
    assert (both.labels[~INSIDE] == -1).all()
    assert np.isnan(both.memberships[~INSIDE]).all()
    assert not both.model.findings_


@pytest.mark.parametrize("noise", [0, 1])
def test_a_clean_image_stays_as_it_is_and_gets_no_advice(noise):
    image = CLEAN + RNG.normal(0, noise, CLEAN.shape)
    assert_array_equal(segment(image, fcm(), spatial=True).labels, TRUTH)
    assert "speckle" not in [finding.code for finding in segment(image, fcm()).model.findings_]


def test_what_lies_outside_the_mask_has_no_effect():
    results = [segment(np.where(INSIDE, NOISY, k), fcm(), mask=INSIDE, **ALL) for k in (0, 9e3)]
    results += [segment(np.ma.masked_array(NOISY, ~INSIDE), fcm(), **ALL)]
    for result in results[1:]:
        assert_array_equal(result.memberships, results[0].memberships)


def test_smoothing_is_a_mean_over_a_box_that_follows_the_voxels_sizes():
    volume = RNG.normal(size=(5, 8, 9))
    volume[2, 3, 3] = np.nan
    u = segment(volume, fcm(2)).memberships
    result = segment(volume, fcm(2), smooth=2, spacing=(5, 1, 2))
    for z, y, x in np.argwhere(np.isfinite(volume)):
        box = u[z, max(y - 2, 0) : y + 3, max(x - 1, 0) : x + 2]
        assert_allclose(result.memberships[z, y, x], np.nanmean(box, axis=(0, 1)), atol=1e-6)
    assert_array_equal(result.labels, np.where(np.isnan(volume), -1, result.memberships.argmax(-1)))


LARGE = np.stack([np.tile(NOISY, (4, 3)), np.tile(CLEAN.astype("f4"), (4, 3))])
LARGE[1] += RNG.normal(0, 20, LARGE.shape[1:])


@pytest.mark.parametrize("chunks", [(1, 70, 130), (2, 480, 300), (2, 3, 300)])
def test_lazy_images_give_the_same_lazily_for_any_chunks(chunks):
    mask = np.tile(INSIDE, (4, 3))
    eager = segment(LARGE, fcm(), channel_axis=0, mask=mask, **ALL)
    lazy = segment(da.from_array(LARGE, chunks), fcm(), channel_axis=0, mask=mask, **ALL)
    assert lazy.labels.npartitions > 1
    assert_allclose(lazy.memberships.compute(), eager.memberships, atol=1e-3)
    assert np.mean(lazy.labels.compute() == eager.labels) > 0.9995
    assert_allclose(lazy.bias_field.compute(), eager.bias_field, atol=1e-6)
    assert_allclose(lazy.corrected.compute(), eager.corrected, rtol=1e-5)
    assert eager.corrected.shape == LARGE.shape


@pytest.mark.slow
def test_a_cluster_gives_what_threads_do():
    image = da.from_array(LARGE, (1, 200, 200))
    on_threads = segment(image, fcm(), channel_axis=0, **ALL).memberships.compute()
    with Client(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        assert_array_equal(
            segment(image, fcm(), channel_axis=0, **ALL).memberships.compute(), on_threads
        )


@pytest.mark.parametrize("lazy", [False, True])
def test_xarray_keeps_its_coordinates_and_crs(lazy):
    coords = {
        "y": 30.0 * np.arange(120),
        "x": 30.0 * np.arange(100),
        "time": [1, 2],
        "spatial_ref": 0,
    }
    bands = np.where(INSIDE, [CLEAN, 2 * CLEAN], -7).astype("int16")
    attrs = {"grid_mapping": "spatial_ref", "_FillValue": -7, "units": "K"}
    image = xr.DataArray(bands, coords, ["time", "y", "x"], attrs=attrs)
    image = image.chunk(y=50) if lazy else image
    mask = (image.isel(time=0, drop=True).x < 2000) & (image.y >= 0)
    result = segment(image, fcm(), channel_axis="time", mask=mask, spatial=True)
    assert dask.is_dask_collection(result.labels.data) == lazy
    assert_array_equal(result.labels, np.where(INSIDE & mask.T, TRUTH, -1))
    assert result.memberships.dims == ("y", "x", "cluster")
    assert {*result.labels.coords} == {"y", "x", "spatial_ref"}
    assert result.labels.attrs == {"grid_mapping": "spatial_ref"}
    with pytest.raises(ValueError, match="in the fit's order"):
        segment(image[::-1], result.model, channel_axis="time")
    with pytest.raises(ValueError, match="align"):
        segment(image, fcm(), channel_axis="time", mask=mask.assign_coords(x=mask.x + 30))


@pytest.mark.parametrize("estimator", [PSOFuzzyCMeans, KMFCM, GathGeva])
def test_any_estimator_and_its_saved_model_on_a_brighter_image(estimator):
    given = estimator(3, random_state=0)
    result = segment(NOISY, given, mask=INSIDE, spatial=True, bias_field=True)
    assert right(result) > 0.96
    assert not hasattr(given, "cluster_centers_")
    result.model.save("model.json")
    other = (CLEAN * 1.6 * GAIN[::-1] + RNG.normal(0, 16, Y.shape)).astype("f4")
    again = segment(other, dfcm.load("model.json"), mask=INSIDE)
    assert right(again) > 0.96
    assert_array_equal(again.model.cluster_centers_, result.model.cluster_centers_)


def training_codes():
    """Ten pixels of each class, whose codes do not follow their brightness."""
    codes = np.zeros(TRUTH.shape, "uint8")
    for k, code in enumerate([40, 7, 12]):
        places = np.flatnonzero((k == TRUTH) & INSIDE)
        codes.flat[np.random.default_rng(k).choice(places, 10, replace=False)] = code
    return codes


@pytest.mark.parametrize("estimator", [FuzzyCMeans, GathGeva])
def test_training_pixels_fix_the_classes(estimator):
    codes, expected = training_codes(), np.array([40, 7, 12])[TRUTH]
    result = segment(NOISY, estimator(random_state=0), training=codes)
    means = [NOISY[codes == code].mean() for code in (7, 12, 40)]
    assert_allclose(result.model.cluster_centers_[:, 0], means, rtol=1e-6)
    assert_array_equal(result.model.cluster_sizes_, np.unique(result.labels, return_counts=True)[1])
    result = segment(
        NOISY, estimator(random_state=0), training=codes, spatial=True, bias_field=True
    )
    assert np.mean(result.labels == expected) > 0.95
    assert np.mean(segment(NOISY, result.model).labels == expected) > 0.95


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((9, 9, 3), "uint8"), {}, "give channel_axis=-1"),
        (np.zeros(9), {}, "2 or 3 axes"),
        (NOISY, {"channel_axis": "band"}, "channel_axis must be"),
        (NOISY, {"mask": INSIDE.T}, "mask must have the image's shape"),
        (NOISY, {"mask": 0 * INSIDE, "spatial": True}, "is so at none"),
        (NOISY, {"channel_axis": 5}, "channel_axis must be"),
        (xr.DataArray(LARGE, dims=["time", "y", "x"]), {}, "Time is no axis of space"),
        (NOISY, {"smooth": 1.5}, "smooth must be an integer"),
        (NOISY, {"spacing": [1, 0]}, "spacing needs 2 sizes"),
        (NOISY, {"training": 1 * INSIDE}, "from 2 to 255 classes"),
        (NOISY, {"training": GAIN}, "whole numbers"),
        (NOISY, {"training": 1 + INSIDE, "mask": INSIDE}, "class 1 is masked"),
    ],
)
def test_bad_input(image, options, message):
    with pytest.raises(ValueError, match=message):
        segment(image, fcm(), **options)


@pytest.mark.parametrize("shape", [(1, 40), (2, 2), (40, 1, 30)])
def test_thin_images(shape):
    halves = np.arange(np.prod(shape)).reshape(shape) >= np.prod(shape) / 2
    assert_array_equal(segment(10.0 + 90 * halves, fcm(2), spatial=True).labels, halves)
    assert segment(10.0 + 90 * halves, fcm(2), **ALL).labels.shape == shape


def read(path):
    with rasterio.open(path) as file:
        return file.read()


@pytest.mark.usefixtures("quick")
@pytest.mark.parametrize(("kept", "nodata"), [(True, 0), (False, 0), (False, None)])
def test_the_command_gives_what_segment_does_in_any_parts(kept, nodata, monkeypatch, run):
    """Without nodata, the zeros are found to be background."""
    for module in "io.chunks", "imaging.slabs":
        monkeypatch.setattr(f"dfcm.{module}.can_keep", lambda nbytes: kept)
    save("s.tif", np.where(INSIDE, NOISY + 100, 0)[None], nodata=nodata)
    words = "fit s.tif -c 3 --spatial --bias-field --smooth 1 -o out"
    commands.fit(parse(words.split()), part_bytes=1000 if kept else 5000)
    expected = segment(NOISY + 100, fcm(), mask=INSIDE, **ALL)
    assert_array_equal(read("out/labels.tif")[0], expected.labels)
    assert_allclose(np.dstack(read("out/memberships.tif")), expected.memberships, atol=1e-4)
    sizes = np.bincount(expected.labels[INSIDE])
    assert_array_equal(dfcm.load("out/model.json").cluster_sizes_, sizes)
    assert_allclose(read("out/bias_field.tif")[0], expected.bias_field, rtol=1e-5)
    assert_allclose(read("out/corrected.tif")[0], expected.corrected, rtol=1e-5)
    assert dfcm.cli.main(["predict", "out", "s.tif", "-o", "new"]) == 0
    assert np.mean(read("new/labels.tif") == expected.labels) > 0.995
    assert Path("new/corrected.tif").exists()


@pytest.mark.usefixtures("quick")
@pytest.mark.slow
def test_the_command_names_the_flag_and_works_on_a_cluster(run):
    volume = np.repeat(NOISY[..., None], 4, axis=2) + RNG.normal(0, 5, (120, 100, 4)).astype("f4")
    nibabel.save(nibabel.Nifti1Image(volume, np.diag([1, 1, 4, 1])), "t1.nii.gz")
    save("s.tif", NOISY[None])
    assert "--spatial filters it out" in run("fit s.tif -c 3 -o plain")["warnings"][-1]
    said = run("fit t1.nii.gz -c 3 --spatial --bias-field --smooth 1 --cluster local -o out")
    assert "Memberships are averaged over 3 x 3 x 1 pixels." in said["notes"]
    found = {
        name: nibabel.load(f"out/{name}.nii.gz").get_fdata()
        for name in ("labels", "bias_field", "corrected")
    }
    assert np.mean(found["labels"] == TRUTH[..., None]) > 0.95
    assert_allclose(found["corrected"] * found["bias_field"], volume, rtol=1e-5)


def test_the_command_carries_the_training_codes(run, refused):
    Image.fromarray(NOISY.clip(1, 255).astype("uint8")).save("s.png")
    Image.fromarray(training_codes()).save("codes.png")
    save("s.tif", NOISY[None])
    for name in "png", "tif":
        said = run(f"fit s.{name} --training codes.png --spatial --bias-field -o {name}")
        assert "cluster 0 is 7, cluster 1 is 12, cluster 2 is 40" in said["notes"][-1]
        labels = (
            np.asarray(Image.open("png/labels.png")) if name == "png" else read("tif/labels.tif")
        )
        assert np.mean(labels == np.array([40, 7, 12])[TRUTH]) > 0.95
        centers = pd.read_csv(f"{name}/centers.csv", index_col="cluster")
        assert centers["code"].to_dict() == {0: 7, 1: 12, 2: 40}
    with rasterio.open("tif/labels.tif") as file, rasterio.open("tif/memberships.tif") as u:
        assert file.colormap(1)[7][:3] == (*np.rint(255 * dfcm.plot.cluster_colors(1)[0]),)
        assert u.descriptions == ("membership_7", "membership_12", "membership_40")
    run("predict tif s.tif -o new")
    assert {*read("new/labels.tif").flat} == {7, 12, 40}
    assert "the 3 classes" in refused("fit s.tif --training codes.png -c 4 -o out")
    assert "--bias-field must be left out" in refused(
        "fit s.tif --bias-field --metric cosine -o out"
    )
    Path("t.csv").write_text("a,b\n1,2\n3,1\n4,4\n")
    assert "is for images" in refused("fit t.csv --spatial -c 2 -o out")


@pytest.mark.usefixtures("quick")
def test_a_cube_gets_its_field(run):
    xr.Dataset({"a": (("y", "x"), NOISY), "b": (("y", "x"), 2 * NOISY)}).to_netcdf("c.nc")
    run("fit c.nc --variable a b -c 3 --bias-field -o out")
    with (
        xr.open_dataarray("out/corrected.nc") as image,
        xr.open_dataarray("out/bias_field.nc") as gain,
    ):
        assert_allclose(image.sel(feature="b") * gain, 2 * NOISY, rtol=1e-5)


@pytest.mark.usefixtures("quick")
def test_a_microscopes_stack_states_its_voxels(run):
    stack = RNG.normal(size=(4, 9, 9)).astype("f4")
    tifffile.imwrite(
        "i.tif", stack, imagej=True, resolution=(4, 4), metadata={"spacing": 2, "axes": "ZYX"}
    )
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2, "axes": "ZYX"}
    tifffile.imwrite("o.ome.tif", stack, metadata=sizes)
    for name in "i.tif", "o.ome.tif":
        assert io.read(name).source.spacing == (2, 0.25, 0.25)
    run("fit i.tif -c 2 --bias-field -o out")
    for name in "labels", "corrected":
        assert io.read(f"out/{name}.tif").source.grid == stack.shape


@pytest.mark.parametrize("rare", [0.02, 0.05, 0.4])
def test_a_field_follows_any_brightness_and_any_shares_of_the_classes(rare):
    rng = np.random.default_rng(0)
    waves = gaussian_filter(rng.normal(size=TRUTH.shape), 2)
    classes = np.digitize(waves, np.quantile(waves, [0.4, 1 - rare]))
    image = (60 + 40 * classes) * GAIN + rng.normal(0, 3, classes.shape)
    model = segment(image, fcm(), bias_field=True).model
    for factor in 1, 16, 0.01:
        assert np.mean(segment(factor * image, model).labels == classes) > 0.99
    assert np.mean((segment(image, model, mask=classes < 2).labels == classes)[classes < 2]) > 0.99

    trained = segment(image, model, training=(classes + 1) * (rng.random(classes.shape) < 0.05))
    assert trained.bias_field.mean() == pytest.approx(1, abs=0.01)
    assert_allclose(trained.model.cluster_centers_[:, 0], [60, 100, 140], rtol=0.03)


def test_a_constant_background_does_not_hide_the_noise():
    image = np.where(np.hypot(Y, X) < 0.7, NOISY, 0)[..., None]
    assert Filter.of(Slabs.of(image, (1, 1))).sigmas == pytest.approx([12], rel=0.25)


def test_the_noise_is_measured_in_a_tiny_mask():
    image = np.full((2000, 2000, 1), np.nan, "f4")
    image[:20, :20] = np.random.default_rng(0).normal(size=(20, 20, 1))
    assert Filter.of(Slabs.of(image, (1, 1))).sigmas == pytest.approx([1], rel=0.25)


def test_one_thread_is_enough():
    with dask.config.set(num_workers=1):
        assert segment(NOISY, fcm(), bias_field=True).model.findings_[-1].code == "speckle"
