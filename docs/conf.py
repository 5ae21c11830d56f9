"""Builds the manual: sphinx-build -W docs build/docs"""

import re

from deepshrink import __version__

project = "deepshrink"
release = __version__
html_theme = "furo"
html_show_copyright = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "cyclopts.sphinx_ext"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
smartquotes = False  # they would turn the two hyphens of an option into a dash

default_role = "literal"  # `name` means in a docstring what it means in Markdown
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_inherit_docstrings = False
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # else a fitted attribute's trailing underscore reads as a link
toc_object_entries_show_parents = "hide"


def add_sidebar(app, name, source):
    """The sidebar repeats the index's tables, so that the page itself needs no directive."""
    if name != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        pages = "\n".join(re.findall(r"^\| \[.*?\]\((.*?)\.md\)", section, re.MULTILINE))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def skip_foreign(app, what, name, member, skip, options):
    """Inherited methods such as get_params are scikit-learn's to document."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or not module.startswith("deepshrink")


def setup(app):
    app.connect("autodoc-skip-member", skip_foreign)
    app.connect("source-read", add_sidebar)
