"""Sphinx settings for the manual."""

project = "ball-hausdorff"
copyright = "2026, the ball-hausdorff developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
# The docstrings give each type in words.
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
