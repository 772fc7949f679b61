"""The site that `make docs` builds. Its source is the repository, so that links work in both."""

import re

import pqsvm

project, release = "pqsvm", pqsvm.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    # These describe themselves with links into their own manuals.
    "inherited-members": "BaseEstimator, BaseSearchCV, _MetadataRequester, BaseException, tuple",
    "exclude-members": "set_fit_request, set_score_request, set_callbacks",
}
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # or the names of fitted attributes lose their last underscore
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"pqsvm {release}"
html_show_copyright = html_copy_source = False


def add_contents(app, name, source):
    """The side bar lists the pages that the README's section "Manual" links to, in its order."""
    if name == root_doc:
        pages = re.findall(r"\]\((\S+)\.(?:md|rst)\)", source[0].partition("## Manual")[2])
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *pages, "```"])


def skip_fields(app, what, name, member, skip, options):
    """A named tuple's fields are described in its own docstring."""
    return skip or str(member.__doc__).startswith("Alias for field")


def setup(app):
    app.connect("autodoc-skip-member", skip_fields)
    app.connect("source-read", add_contents)
