"""Runs the worked examples, and saves each block's figure under the name that follows it."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parent
#: A block of code, and the file of any picture straight after it.
BLOCK = re.compile(r"```python\n(.*?)```\s*(?:!\[.*?\]\((.*?)\))?", re.S)


def main() -> None:
    names: dict[str, object] = {}
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for code, picture in BLOCK.findall((DOCS / "tutorial.md").read_text(encoding="utf-8")):
            exec(code, names)
            if picture:
                pyplot.savefig(DOCS / picture, dpi=80)
                pyplot.close()
        os.chdir(DOCS)


if __name__ == "__main__":
    main()
