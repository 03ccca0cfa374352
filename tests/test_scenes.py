"""The same ground gives the same objects, however it was stored."""

import os
import resource

import cv2
import geopandas
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rasterio.warp
import shapely
from affine import Affine
from helpers import (
    BOXES,
    PLACE,
    UTM,
    assert_same,
    exact,
    f1,
    on_map,
    painted,
    reddish,
    run,
    run_process,
    save,
)
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC

import mrff_geo
from mrff_geo.errors import OptionError, SceneError
from mrff_geo.scenes.header import read_header
from mrff_geo.scenes.reader import Rect, SceneReader
from mrff_geo.scenes.scene import Reading, open_scene
from mrff_geo_models.card import Inputs

IMAGE = painted(BOXES)
TRUTH = on_map(BOXES)


def pixels_of(path, inputs=None, **reading):
    scene = open_scene(read_header(path), inputs or Inputs(), Reading(**reading))
    with SceneReader(scene) as reader:
        return reader.read(Rect(0, 0, scene.grid.columns, scene.grid.rows)).image


def searched(path, tmp_path, **options):
    found = mrff_geo.detect(
        path, tmp_path / "out.gpkg", **{"model": exact(), "overwrite": True} | options
    )
    return found, geopandas.read_file(tmp_path / "out.gpkg", layer="coverage")


def warped(source, target, crs, resampling=rasterio.enums.Resampling.cubic):
    with (
        rasterio.open(source) as file,
        rasterio.vrt.WarpedVRT(file, crs=crs, resampling=resampling) as view,
    ):
        rasterio.shutil.copy(view, target, driver="GTiff")
    return target


def with_gcps(path, pixels, transform, crs):
    rows, columns = pixels.shape[:2]
    points = [
        GroundControlPoint(r, c, *(transform * (c, r))) for r in (0, rows) for c in (0, columns)
    ]
    return save(path, pixels, None, crs, gcps=points)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.tif", {"driver": "GTiff", "tiled": True, "compress": "zstd"}),
        ("a.tif", {"driver": "GTiff", "interleave": "band", "compress": "lzw"}),
        ("a.tif", {"driver": "COG"}),
        ("a.png", {"driver": "PNG"}),
        ("a.jp2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
        ("a.ntf", {"driver": "NITF", "icords": "N"}),
        ("a.vrt", {"driver": "VRT"}),
    ],
)
def test_containers(tmp_path, name, options):
    rasterio.shutil.copy(save(tmp_path / "plain.tif", IMAGE), tmp_path / name, **options)
    found = mrff_geo.detect(tmp_path / name, model=exact())
    assert_same(found.geometry, TRUTH, 1.0 if name == "a.ntf" else 0.005)  # NITF keeps whole metres
    assert found.crs == UTM


@pytest.mark.parametrize(
    ("pixels", "transform"),
    [
        (IMAGE[::-1], PLACE * Affine(1, 0, 0, 0, -1, 1000)),
        (IMAGE[:, ::-1], PLACE * Affine(-1, 0, 1400, 0, 1, 0)),
        (IMAGE.transpose(1, 0, 2), PLACE * Affine(0, 1, 0, 1, 0, 0)),
        (np.rot90(IMAGE), PLACE * Affine(0, -1, 1400, 1, 0, 0)),
        (np.rot90(IMAGE, -1), PLACE * Affine(0, 1, 0, -1, 0, 1000)),
    ],
)
def test_flipped_and_turned_files_give_the_same_pixels(tmp_path, pixels, transform):
    path = save(tmp_path / "a.tif", pixels, transform)
    assert np.array_equal(pixels_of(path), IMAGE)
    assert_same(mrff_geo.detect(path, model=exact()).geometry, TRUTH, 0.005)


def test_rotation_keeps_places_and_sizes(tmp_path):
    turned = PLACE * Affine.rotation(27)
    found = mrff_geo.detect(save(tmp_path / "a.tif", IMAGE, turned), model=exact())
    assert_same(found.geometry, on_map(BOXES, turned), 0.005)
    assert sorted(found["length_m"]) == pytest.approx([20, 25, 35, 40, 45], rel=1e-3)


def test_pixel_is_point(tmp_path):
    with rasterio.open(path := save(tmp_path / "a.tif", IMAGE), "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
        transform = file.transform
    with rasterio.open(path) as file:
        transform = file.transform
    assert_same(mrff_geo.detect(path, model=exact()).geometry, on_map(BOXES, transform), 0.005)


@pytest.mark.parametrize(
    "crs", ["EPSG:4326", "EPSG:3857", "+proj=tmerc +lon_0=15 +units=us-ft +datum=WGS84"]
)
def test_other_units_give_square_pixels_and_true_metres(tmp_path, crs):
    path = warped(save(tmp_path / "plain.tif", IMAGE), tmp_path / "a.tif", crs)
    found = mrff_geo.detect(path, model=reddish())
    assert_same(found.to_crs(UTM).geometry, TRUTH, 1.0)
    assert sorted(found["length_m"]) == pytest.approx([20, 25, 35, 40, 45], abs=1)
    assert np.divide(*pixels_of(path).shape[:2]) == pytest.approx(1000 / 1400, rel=0.01)


def test_across_the_antimeridian(tmp_path):
    step = 4.5e-6
    path = save(
        tmp_path / "a.tif", IMAGE, Affine(step, 0, 180 - 600 * step, 0, -step, 0.01), "EPSG:4326"
    )
    found = mrff_geo.detect(path, tmp_path / "a.geojson", model=exact())
    assert (found.bounds.maxx - found.bounds.minx).max() < 0.001
    assert sorted(found["length_m"]) == pytest.approx([20, 25, 35, 40, 45], rel=0.01)
    parts = geopandas.read_file(tmp_path / "a.geojson").explode().bounds
    assert len(parts) == 6
    assert (parts.maxx - parts.minx).max() < 0.001
    assert parts.maxx.max() == 180
    assert len(mrff_geo.detect(path, model=exact(), aoi="-179.9995,0,-179.9,1")) == 2


def test_mars(tmp_path):
    mars = "+proj=eqc +R=3396190 +lat_ts=0"
    found, coverage = searched(
        save(tmp_path / "a.tif", IMAGE, Affine(0.5, 0, 10, 0, -0.5, 900), mars), tmp_path
    )
    assert found["length_m"].max() == pytest.approx(45, rel=1e-3)
    assert coverage["area_km2"][0] == pytest.approx(0.35, rel=1e-3)
    assert (
        "no place on Earth"
        in run("detect", tmp_path / "a.tif", "-o", tmp_path / "a.geojson").stderr
    )


def test_gcps(tmp_path):
    found = mrff_geo.detect(with_gcps(tmp_path / "a.tif", IMAGE, PLACE, UTM), model=exact())
    assert_same(found.geometry, TRUTH, 0.005)


def test_rpcs_follow_the_stated_height_or_the_dem(tmp_path):
    def terms(**given):
        return [float(given.get(f"t{i}", 0)) for i in range(20)]

    step = 4.5e-6
    rpcs = RPC(
        100,
        100,
        0.1,
        500 * step,
        terms(t0=1),
        terms(t2=-1),
        499.5,
        500,
        30,
        700 * step,
        terms(t0=1),
        terms(t1=1, t3=0.1),
        699.5,
        700,
    )
    path = save(tmp_path / "a.tif", IMAGE, None, None, rpcs=rpcs)
    dem = save(
        tmp_path / "dem.tif",
        np.full((50, 50), 200, "float32"),
        Affine(0.01, 0, 29.75, 0, -0.01, 0.35),
        "EPSG:4326",
    )
    level = Affine(step, 0, 30 - 700 * step, 0, -step, 0.1 + 500 * step)
    assert_same(mrff_geo.detect(path, model=exact()).geometry, on_map(BOXES, level), step / 20)
    for options in ({"height": 200}, {"dem": dem}):
        found = mrff_geo.detect(path, model=exact(), **options)
        assert_same(found.geometry, on_map(BOXES, level * Affine.translation(-70, 0)), step / 20)


def test_no_georeference_and_no_crs(tmp_path, caplog):
    caplog.set_level("INFO", "mrff_geo")
    found, _ = searched(save(tmp_path / "a.png", IMAGE, None, None, "PNG"), tmp_path)
    assert_same(found.geometry, on_map(BOXES, Affine.scale(1, -1)), 0.01)
    assert found["area_m2"].isna().all()
    assert "no georeference" in caplog.text
    (tmp_path / "a.pgw").write_text("2\n0\n0\n-2\n101\n199\n")
    found, _ = searched(tmp_path / "a.png", tmp_path, resolution=0.5)
    assert_same(found.geometry, on_map(BOXES, Affine(2, 0, 100, 0, -2, 200)), 0.01)
    assert found.crs is None
    assert found["length_m"].max() == pytest.approx(45)
    assert "no CRS" in caplog.text


def hidden(kind, path):
    """The image with all of it left of x = 600 declared, or left, empty."""
    valid = np.full(IMAGE.shape[:2], 255, np.uint8)
    valid[:, :600] = 0
    blanked = IMAGE * (valid[..., None] > 0)
    if kind == "alpha":
        return save(path, np.dstack([IMAGE, valid]), photometric="RGB", alpha="YES")
    if kind == "alpha first":
        order = [ColorInterp.alpha, ColorInterp.red, ColorInterp.green, ColorInterp.blue]
        return save(
            path, np.dstack([valid, IMAGE]), tags={"colorinterp": order}, photometric="MINISBLACK"
        )
    if kind in ("mask", "sidecar"):
        with (
            rasterio.Env(GDAL_TIFF_INTERNAL_MASK=kind == "mask"),
            rasterio.open(save(path, IMAGE), "r+") as file,
        ):
            file.write_mask(valid)
        return path
    if kind == "white":
        return save(path, np.where(valid[..., None], IMAGE, 255).astype(np.uint8), nodata=255)
    return save(path, blanked, nodata=0 if kind == "nodata" else None)


@pytest.mark.parametrize(
    "kind", ["alpha", "alpha first", "mask", "sidecar", "nodata", "white", "collar"]
)
def test_invalid_pixels_are_not_searched(tmp_path, kind):
    found, coverage = searched(hidden(kind, tmp_path / "a.tif"), tmp_path)
    assert_same(found.geometry, on_map([shapely.box(600, 575, 640, 630), *BOXES[3:]]), 0.005)
    assert found.sort_values("area_m2")["at_edge"].tolist() == [True, False, False]
    assert coverage.geometry[0].equals(on_map(shapely.box(600, 0, 1400, 1000)))
    assert found.attrs["windows"] == 9


def test_black_inside_the_scene_is_searched_ground(tmp_path):
    image = IMAGE.copy()
    image[700:900, 100:500] = 0
    assert searched(save(tmp_path / "a.tif", image), tmp_path)[1].area[0] == 1400 * 1000 / 4


@pytest.fixture(scope="module")
def photo(farm):
    return pixels_of(farm[0])[:512, :640]


def test_near_infrared_tagged_alpha_is_no_mask(tmp_path, photo):
    infrared = photo[..., 1].copy()
    infrared[100:300, 100:300] = 0
    path = save(tmp_path / "a.tif", np.dstack([photo, infrared]), photometric="RGB", alpha="YES")
    assert np.array_equal(pixels_of(path), photo)
    plain, finer = save(tmp_path / "b.tif", photo), Inputs(resolution=(1.0, 1.0))
    assert np.abs(pixels_of(path, finer) - pixels_of(plain, finer).astype(int)).max() <= 1


def test_band_order(tmp_path, photo):
    bgr = {"colorinterp": [ColorInterp.blue, ColorInterp.green, ColorInterp.red]}
    assert np.array_equal(pixels_of(save(tmp_path / "a.tif", photo[..., ::-1], tags=bgr)), photo)
    five = np.dstack([photo[..., ::-1], 255 - photo[..., :2]])
    names = {"descriptions": ("Blue", "B3 green", "Red (665 nm)", "Red Edge", "NIR")}
    assert np.array_equal(pixels_of(save(tmp_path / "b.tif", five, tags=names)), photo)
    for untagged in (five, five[..., :4].astype("uint16")):
        path = save(tmp_path / "c.tif", untagged, photometric="MINISBLACK")
        with pytest.raises(OptionError, match=r"--bands.*3,2,1"):
            pixels_of(path)
        assert np.array_equal(pixels_of(path, bands=[3, 2, 1]), photo)
    with pytest.raises(OptionError, match="from 1 to 4"):
        pixels_of(path, bands=[9, 2, 1])


def test_grey_and_palette(tmp_path, photo):
    grey = photo[..., 0]
    assert np.array_equal(pixels_of(save(tmp_path / "a.tif", grey)), np.dstack([grey] * 3))
    colours = np.random.default_rng(0).integers(1, 256, (256, 3), dtype=np.uint8)
    with rasterio.open(path := save(tmp_path / "b.tif", grey), "r+") as file:
        file.write_colormap(1, dict(enumerate(map(tuple, colours))))
    plain = save(tmp_path / "c.tif", colours[grey])
    for inputs in (None, Inputs(resolution=(1.0, 1.0)), Inputs(resolution=(0.25, 0.25))):
        assert np.abs(pixels_of(path, inputs) - pixels_of(plain, inputs).astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("dtype", "gain"), [("uint16", 1), ("uint16", 257), ("float32", 1 / 255), ("int32", 8)]
)
def test_eight_bits_stored_wider_come_back_exactly(tmp_path, photo, dtype, gain):
    assert np.array_equal(
        pixels_of(save(tmp_path / "a.tif", (photo * float(gain)).astype(dtype))), photo
    )


@pytest.mark.parametrize("level", [0, np.nan, 260, 4000], ids=["collar", "NaN", "sea", "cloud"])
def test_blank_ground_does_not_ruin_the_stretch(tmp_path, photo, level):
    rng = np.random.default_rng(0)
    land = (photo * 6.0 + 200 + rng.normal(0, 3, photo.shape)).astype("float32")
    scene = (level + rng.normal(0, 1.5 * bool(level), (2000, 2000, 3))).astype("float32")
    scene[700:1212, 900:1540] = land
    alone = pixels_of(save(tmp_path / "a.tif", land))
    among = pixels_of(save(tmp_path / "b.tif", scene))[700:1212, 900:1540]
    assert alone.std() > 35
    assert np.abs(alone - among.astype(int)).mean() < 25
    assert among.std() > 0.8 * alone.std()


def test_resolution_chooses_the_scale_and_never_the_place(tmp_path):
    path, model = save(tmp_path / "a.tif", IMAGE), reddish(resolution=(1.0, 2.0))
    for stated, working, windows in ((None, 1.0, 2), (1.5, 1.5, 12), (3.0, 2.0, 24)):
        found = mrff_geo.detect(path, model=model, resolution=stated)
        assert (found.attrs["resolutions_m"], found.attrs["windows"]) == ([working], windows)
        assert_same(found.geometry, TRUTH, 1.0)
    with pytest.raises(OptionError, match=r"10 m pixels.*1 to 2 m"):
        mrff_geo.detect(path, model=model, resolution=10)


def test_blocks_read_like_the_whole(tmp_path, photo):
    path = save(tmp_path / "a.tif", photo)
    for inputs in (Inputs(), Inputs(resolution=(0.8, 0.8))):
        whole = pixels_of(path, inputs).astype(int)
        with SceneReader(open_scene(read_header(path), inputs, Reading())) as reader:
            for top in (0, 70, 140):
                assert (
                    np.abs(
                        reader.read(Rect(33, top, 300, top + 150)).image
                        - whole[top : top + 150, 33:300]
                    ).max()
                    <= 1
                )


def test_aoi_and_exclude(tmp_path):
    path = save(tmp_path / "a.tif", IMAGE)
    area = on_map(shapely.box(0, 0, 610, 610))
    geopandas.GeoSeries([area], crs=UTM).to_crs(4326).to_file(tmp_path / "aoi.geojson")
    degrees = ",".join(map(str, geopandas.read_file(tmp_path / "aoi.geojson").total_bounds))
    for aoi in (tmp_path / "aoi.geojson", area.bounds, degrees, degrees + ",EPSG:4326"):
        found, coverage = searched(path, tmp_path, aoi=aoi)
        assert_same(found.geometry, TRUTH[:3], 0.005)
        assert coverage.area[0] == pytest.approx(area.area, rel=0.002)
        assert found.attrs["windows"] == 9
    cloud = np.zeros((100, 140), np.uint8)
    cloud[:61, :61] = 1
    for exclude in (
        tmp_path / "aoi.geojson",
        save(tmp_path / "cloud.tif", cloud, PLACE * Affine.scale(10)),
    ):
        found, coverage = searched(path, tmp_path, exclude=exclude)
        assert_same(found.geometry, TRUTH[3:], 0.005)
        assert coverage.area[0] == pytest.approx(350_000 - area.area, rel=0.002)
    with pytest.raises(OptionError, match="outside"):
        mrff_geo.detect(path, model=exact(), aoi="0,0,1,1")


def test_size_limits(tmp_path):
    found = mrff_geo.detect(
        save(tmp_path / "a.tif", IMAGE), model=exact(), min_size=22, max_size=38
    )
    assert sorted(found["length_m"].round()) == [25, 35]


@pytest.mark.parametrize("suffix", ["tif", "jpg", "png"])
def test_a_truncated_file_is_refused(tmp_path, farm, suffix):
    path = tmp_path / f"a.{suffix}"
    rasterio.shutil.copy(farm[0], path)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(SceneError, match=f"Cannot read a.{suffix}"):
        mrff_geo.detect(path, tmp_path / "out.gpkg", model=exact())
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize(("side", "options"), [(2_000_000_000, []), (3_000_000, ["--stride", 30])])
def test_absurd_sizes_are_refused_under_a_cap(tmp_path, side, options):
    (tmp_path / "a.vrt").write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}"><VRTRasterBand '
        'dataType="Byte"/></VRTDataset>'
    )

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))

    result = run_process(
        "detect", "a.vrt", "-o", "a.gpkg", *options, cwd=tmp_path, preexec_fn=cap, timeout=30
    )
    assert result.returncode == 1
    assert "past the limit" in result.stderr


@pytest.mark.parametrize("variable", ["PROJ_LIB", "PROJ_DATA"])
def test_a_stale_proj_database(tmp_path, farm, variable):
    import sqlite3

    with sqlite3.connect(tmp_path / "proj.db") as db:
        db.execute("CREATE TABLE metadata AS SELECT 'DATABASE.LAYOUT.VERSION.MAJOR' key, '1' value")
    result = run_process(
        "detect", farm[0], "-o", tmp_path / "a.gpkg", env=os.environ | {variable: str(tmp_path)}
    )
    assert result.returncode == 0, result.stderr
    assert geopandas.read_file(tmp_path / "a.gpkg", layer="detections").crs.to_epsg() == 32631


def test_public_files_of_every_kind(data, tmp_path):
    names = [
        line.split("\t")[0] for line in (data / "formats/MANIFEST.tsv").read_text().splitlines()[1:]
    ]
    for name in set(names) - {"cog_cmap.tif"}:
        for options in ([], ["--resolution", 0.5]):
            result = run(
                "detect",
                data / "formats" / name,
                "-o",
                tmp_path / "a.gpkg",
                "--overwrite",
                "--stride",
                600,
                *options,
            )
            if result.exit_code:
                assert any(
                    cause in result.stderr
                    for cause in ("complex", "--bands", *["too coarse"] * (not options))
                )
                continue
            with rasterio.open(data / "formats" / name) as file:
                if not file.transform.is_identity:
                    frame = on_map(
                        shapely.box(0, 0, file.width, file.height), file.transform
                    ).buffer(file.res[0])
                    for layer in ("detections", "coverage"):
                        assert (
                            geopandas.read_file(tmp_path / "a.gpkg", layer=layer)
                            .within(frame)
                            .all()
                        )


def stored_forms(folder, pixels, transform, crs):
    """By name: a file, and whether its pixels and grid are those of the plain one."""
    plain = save(folder / "plain.tif", pixels, transform, crs, tiled=True)
    rng, rows = np.random.default_rng(0), len(pixels)
    sensor = (pixels * (6.1, 6.8, 5.6) + (90, 140, 210) + rng.uniform(0, 6, pixels.shape)).astype(
        "uint16"
    )
    bgr = {"colorinterp": [ColorInterp.blue, ColorInterp.green, ColorInterp.red]}
    collar = cv2.copyMakeBorder(pixels, 130, 70, 210, 50, cv2.BORDER_CONSTANT)
    rasterio.shutil.copy(plain, folder / "cog.tif", driver="COG")
    rasterio.shutil.copy(
        plain, folder / "a.jp2", driver="JP2OpenJPEG", reversible=True, quality=100
    )
    return plain, {
        "striped": (save(folder / "striped.tif", pixels, transform, crs), True),
        "COG": (folder / "cog.tif", True),
        "JP2": (folder / "a.jp2", True),
        "11-bit BGR": (
            save(folder / "bgr.tif", sensor[..., ::-1], transform, crs, tags=bgr),
            False,
        ),
        "float": (save(folder / "float.tif", pixels / np.float32(255), transform, crs), True),
        "infrared as alpha": (
            save(
                folder / "nir.tif",
                pixels[..., [0, 1, 2, 1]],
                transform,
                crs,
                photometric="RGB",
                alpha="YES",
            ),
            True,
        ),
        "collar": (
            save(
                folder / "collar.tif",
                collar,
                transform * Affine.translation(-210, -130),
                crs,
                nodata=0,
            ),
            False,
        ),
        "south-up": (
            save(folder / "south.tif", pixels[::-1], transform * Affine(1, 0, 0, 0, -1, rows), crs),
            True,
        ),
        "degrees": (warped(plain, folder / "degrees.tif", "EPSG:4326"), False),
        "Web Mercator": (warped(plain, folder / "mercator.tif", "EPSG:3857"), False),
        "GCPs": (with_gcps(folder / "gcps.tif", pixels, transform, crs), True),
    }


def test_a_real_scene_stored_many_ways(data, tmp_path):
    """For its aircraft. Small tanks near the threshold do come and go: see docs/accuracy.md."""
    with rasterio.open(data / "airbus-aircraft/val/34ae857d.jpg") as file:
        pixels, transform, crs = file.read().transpose(1, 2, 0), file.transform, file.crs
    plain, forms = stored_forms(tmp_path, pixels, transform, crs)
    options = {"classes": ["aircraft"]}
    expected = mrff_geo.detect(plain, **options)
    scores = {
        name: f1(expected, mrff_geo.detect(path, **options)) for name, (path, _) in forms.items()
    }
    print(len(expected), scores)
    assert len(expected) >= 15
    assert all(scores[name] >= (1 if same else 0.95) for name, (_, same) in forms.items()), scores
