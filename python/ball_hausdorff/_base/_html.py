"""What a notebook shows."""

from collections.abc import Iterable
from html import escape

import pandas as pd


def html(lines: Iterable[str], table: pd.DataFrame, rows: int = 40, digits: int = 5) -> str:
    """Lines of text above a small table."""
    text = "<br>".join(map(escape, lines))
    number = f"{{:.{digits}g}}".format
    body = table.to_html(float_format=number, na_rep="", max_rows=rows, max_cols=20, escape=True)
    # The classes keep a dollar sign in a name from being typeset.
    heading = f'<p style="white-space: pre-wrap">{text}</p>'
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{body}</div>'
