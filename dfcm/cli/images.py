"""The flags for images: --spatial, --bias-field, --smooth and --training."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from dfcm.cli.wording import errors_with_flags
from dfcm.imaging.segmenter import Options, Segmenter, apply_to_image, fit_image, speckle
from dfcm.io import Dataset
from dfcm.io.images.raster import Raster
from dfcm.io.pixels import raster_of, read_training, slabs_of
from dfcm.preprocessing import Preprocessing
from dfcm.text import listing

# A larger image is read again for each pass, so that any scene takes under 1 GB.
KEEP_BYTES = 1 << 28
_FLAGS = "--spatial, --bias-field, --smooth and --training"


def options_of(args: Namespace, earlier: Any) -> Options:
    with errors_with_flags():
        return Options(args.spatial, args.bias_field, args.smooth).after(earlier)


def fit_pixels(
    args: Namespace, data: Dataset, model: Any, options: Options, steps: Preprocessing
) -> Segmenter:
    image = raster_of(data, f"each of {_FLAGS}")
    labelled = read_training(data, image, args.training) if args.training else None
    if labelled and args.clusters not in (None, "auto", c := len(set(labelled.codes.tolist()))):
        raise ValueError(f"-c must be left out, or be the {c} classes of {args.training}")
    with errors_with_flags():
        found = fit_image(slabs_of(data, image), model, options, steps, labelled)
    return _planned(data, image, found)


def assign_pixels(data: Dataset, model: Any, options: Options) -> Segmenter | None:
    if not options:
        return None
    image = raster_of(data, f"a model that was fitted with any of {_FLAGS}")
    return _planned(data, image, apply_to_image(slabs_of(data, image), model, options))


def look_for_speckle(data: Dataset, model: Any, found: Segmenter | None) -> None:
    if isinstance(data.source, Raster) and not (found and found.options.uses_neighbors):
        model.findings_ += speckle(found.image if found else slabs_of(data, data.source), model)


def _planned(data: Dataset, image: Raster, found: Segmenter) -> Segmenter:
    """Tell the image what will be written, and the user what was done."""
    options = found.options
    image.plan_results(options.classes, data.features if options.bias_field else ())
    box = " x ".join(str(2 * radius + 1) for radius in found.reach[::-1])
    codes = listing([f"cluster {k} is {code}" for k, code in enumerate(options.classes)])
    notes = {
        "Noise is filtered out first, with the edges kept.": options.spatial,
        "A bias field is divided out.": options.bias_field,
        f"Memberships are averaged over {box} pixels.": options.smooth,
        f"In the images of the results, clusters bear their training codes: {codes}.": codes,
    }
    data.notes += filter(notes.get, notes)
    return found
