"""Images as their programs save them give their true values, and results that lie on them."""

import sys

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasters import PLACE, as_rows, save, scene

from dfcm import FuzzyCMeans, io

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
CLEAR = np.arange(900).reshape(30, 30) % 5 == 0
BYTES = (scene() // 12).astype(np.uint8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path, **options):
    return io.read(path, part_bytes=2000, **options)


def write(data):
    model = FuzzyCMeans(3, m=2, random_state=0).fit(data.to_numpy())
    io.write_memberships(data, model, "out")
    return model.labels_, model.predict_proba(data.to_numpy())


@pytest.mark.parametrize(
    ("bands", "opaque", "nodata"),
    [
        (scene(5), 65535, None),
        (scene(2), 255, None),
        (scene(3, "float32"), 1, None),
        (scene(1), 65535, None),
        (BYTES, 255, None),
        (BYTES, 255, 1),
        (BYTES, 255, 0),
        (BYTES, 255, 255),
        (BYTES, 250 + np.arange(900).reshape(30, 30) % 6, None),
    ],
)
def test_transparent_pixels_are_left_out_in_any_layout(bands, opaque, nodata):
    alpha = np.where(CLEAR, 0, opaque).astype(bands.dtype)
    alpha[3, 1:4] = np.max(opaque) / 2
    kinds = [ColorInterp.gray, *[ColorInterp.undefined] * (len(bands) - 1), ColorInterp.alpha]
    path = save("a.tif", np.array([*bands, alpha]), nodata=nodata, tags={"colorinterp": kinds})
    assert_array_equal(read(path).to_numpy(), as_rows(bands, CLEAR))
    named = read(path, columns=[1, len(kinds)])
    both = np.array([bands[0], alpha])
    assert_array_equal(named.to_numpy(), as_rows(both, both == nodata))


def test_a_fourth_band_that_is_no_transparency_is_a_feature():
    bands = (scene(4) // 12).astype(np.uint8)
    bands[3, 5, 5] = 0
    with rasterio.open(save("rgbn.tif", bands)) as file:
        assert file.colorinterp[3] == ColorInterp.alpha
    assert_array_equal((data := read("rgbn.tif")).to_numpy(), as_rows(bands))
    assert "--exclude band_4" in " ".join(data.notes)
    assert_array_equal(
        read("rgbn.tif", exclude=["band_4"]).to_numpy(), as_rows(bands[:3], bands[3] == 0)
    )


@pytest.mark.parametrize("n_bands", [1, 3])
@pytest.mark.parametrize("has_alpha", [False, True])
def test_a_png_of_16_bits_keeps_them(n_bands, has_alpha):
    bands = np.array([*scene(n_bands), *[~CLEAR * 200] * has_alpha], np.uint16)
    data = read(save("p.png", bands, driver="PNG", place={}))
    assert_array_equal(data.to_numpy(), as_rows(scene(n_bands), CLEAR & has_alpha))


@pytest.mark.parametrize("name", ["p.png", "p.bmp", "p.tif"])
def test_a_palette_gives_colours_to_an_image_and_not_to_a_mask(name):
    colours = np.array([[250, 10, 10], [0, 0, 0], [10, 10, 250]], np.uint8)
    indices = (np.arange(900) % 3).astype(np.uint8).reshape(30, 30)
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    image.save(name)
    assert read(name).features == ["red", "green", "blue"]
    assert_array_equal(read(name).to_numpy(), colours[indices.ravel()])
    masked = read(save("s.tif", scene()), mask=name)
    assert_array_equal(masked.to_numpy(), as_rows(scene(), indices == 0))


def test_a_turned_photograph_is_read_upright():
    exif, pixels = Image.Exif(), BYTES.transpose(1, 2, 0)[:, :20]
    exif[0x0112] = 6
    Image.fromarray(pixels).save("p.png", exif=exif)
    assert_array_equal(read("p.png").to_numpy(), np.rot90(pixels, -1).reshape(-1, 3))


def test_a_mask_in_another_crs_is_refused():
    save("mask.tif", BYTES[:1], place=PLACE | {"crs": "EPSG:32634"})
    with pytest.raises(ValueError, match="mask's CRS is EPSG:32634, the image's EPSG:32633"):
        read(save("s.tif", scene()), mask="mask.tif")


def test_a_mask_may_spell_its_crs_in_another_way():
    save("mask.tif", ~CLEAR[None] * np.uint8(1), place=PLACE | {"crs": "EPSG:32633+5773"})
    masked = read(save("s.tif", scene()), mask="mask.tif")
    assert_array_equal(masked.to_numpy(), as_rows(scene(), CLEAR))


@pytest.mark.parametrize("pixels", [BYTES[0], CLEAR])
@pytest.mark.parametrize("kind", ["miniswhite", "minisblack"])
def test_a_grey_tiff_has_no_palette(pixels, kind):
    tifffile.imwrite("g.tif", pixels, photometric=kind)
    assert_array_equal(read("g.tif").to_numpy(), as_rows(pixels[None]))


def test_a_stack_with_unlisted_pages_is_not_read_as_its_first():
    tifffile.imwrite("s.tif", scene(5), imagej=True, truncate=True)
    with pytest.raises(ValueError, match="only its first page"):
        read("s.tif")


def test_pages_are_bands_unless_they_are_said_to_be_slices():
    first, *rest = map(Image.fromarray, scene())
    first.save("p.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    assert_array_equal((data := read("p.tif")).to_numpy(), as_rows(scene()))
    assert "--pages slices" in " ".join(data.notes)
    assert_array_equal(read("p.tif", pages="slices").to_numpy()[:, 0], scene().ravel())


@pytest.mark.parametrize(("axes", "kind"), [("ZCYX", "imagej"), ("ZCYX", "ome"), ("CZYX", "ome")])
def test_a_microscopes_stack_is_a_volume_with_channels(axes, kind):
    volume = scene(8).reshape(2, 4, 30, 30)
    stored = volume if axes == "CZYX" else volume.swapaxes(0, 1)
    tifffile.imwrite(
        "s.tif", stored, photometric="minisblack", metadata={"axes": axes}, **{kind: True}
    )
    assert_array_equal((data := read("s.tif")).to_numpy(), as_rows(volume))
    labels, memberships = write(data)
    assert_array_equal(tifffile.imread("out/labels.tif"), labels.reshape(4, 30, 30))
    assert_allclose(as_rows(tifffile.imread("out/memberships.tif")), memberships, atol=1e-6)


def test_control_points_without_a_crs_are_kept():
    points = [GroundControlPoint(r, c, 2 * c, -r) for r, c in [(0, 0), (0, 30), (30, 0)]]
    write(read(save("s.tif", scene(), place={"gcps": points, "crs": rasterio.CRS()})))
    with rasterio.open("out/labels.tif") as file:
        assert [(point.x, point.y) for point in file.gcps[0]] == [(0, 0), (60, 0), (0, -30)]


def test_a_truncated_tiff_says_so(tmp_path):
    path = save(tmp_path / "s.tif", scene())
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ValueError, match=r"s.tif: it is cut short or damaged \(.*bytes"):
        read(path)


def test_a_broken_library_gives_its_own_error(tmp_path, monkeypatch):
    save("s.tif", scene())
    (tmp_path / "rasterio.py").write_text("raise ImportError('libexpat.so.1: no such file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "rasterio")
    with pytest.raises(
        ImportError, match=r"^rasterio is installed .* libexpat.so.1: no such file$"
    ):
        read("s.tif")
