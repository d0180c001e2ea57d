"""The site: `sphinx-build -W -c docs . site` in the project's root.

The root is the source folder, so that the links between the README, the pages and the notebooks are
the same on the site as among the plain files.
"""

import shutil

import dfcm

project, release = "dfcm", dfcm.__version__
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "notebooks/*.ipynb", "deploy/**.md"]

html_theme, html_title = "furo", f"dfcm {release}"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
nb_execution_mode = "off"  # they hold their pictures, and notebooks/run.sh refreshes them

default_role = "literal"
autodoc_typehints, autodoc_member_order = "none", "bysource"
numpydoc_show_class_members = False
# Every public name has a docstring with all of its parameters, described, and with its result.
numpydoc_validation_checks = {"GL06", "GL07", "GL08", "PR01", "PR02", "PR07", "RT01", "RT03"}
# These are scikit-learn's, or results that dfcm makes and users only read.
numpydoc_validation_exclude = {
    r"\.(fit_predict|get_feature_names_out|set_output)$",
    r"\.(Dataset|Written|Evidence|Finding|Matching|Segmentation)$",
}

CONTENTS = {
    "Guides": [
        "choosing",
        "recipes",
        "images",
        "report",
        "clusters",
        "/deploy/README",
        "/deploy/*/README",
        "migrating",
    ],
    "Notebooks": ["/notebooks/*"],
    "Reference": ["command-line", "files", "reference", "api/*"],
    "Background": ["methods", "papers", "performance", "architecture", "/CHANGELOG"],
}


def add_contents(app, page, source):
    """The sidebar hangs on the README, which stays plain Markdown."""
    for caption, names in CONTENTS.items() if page == root_doc else ():
        pages = "\n".join(name if name.startswith("/") else f"docs/{name}" for name in names)
        source[0] += f"\n```{{toctree}}\n:caption: {caption}\n:glob:\n:hidden:\n{pages}\n```\n"


def add_index(app, error):
    if not error and (first := app.outdir / f"{root_doc}.html").exists():
        shutil.copy(first, app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_index)
