"""Windows writes piped output in cp1252, where a character that it lacks raises an error."""

import ast
from pathlib import Path

import ball_hausdorff as bh

PACKAGE = Path(bh.__file__).parent


def unprintable(text):
    return {character for character in text if not character.encode("cp1252", "ignore")}


def printed_strings(tree):
    """Every string in a module but its docstrings and its regular expressions."""
    hidden = set()
    for node in ast.walk(tree):
        is_pattern = isinstance(node, ast.Call) and ast.unparse(node.func) == "re.compile"
        if is_pattern or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            hidden.update(ast.walk(node))
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in hidden:
            yield node


def test_every_message_prints():
    offenders = [
        f"{path.relative_to(PACKAGE)}:{node.lineno}: {unprintable(node.value)}"
        for path in PACKAGE.rglob("*.py")
        for node in printed_strings(ast.parse(path.read_text(encoding="utf-8")))
        if unprintable(node.value)
    ]
    assert not offenders


def test_every_message_of_the_core_prints():
    sources = list(Path(__file__).parents[1].glob("rust/*/src/**/*.rs"))
    assert sources
    offenders = [
        f"{path.name}: {line.strip()}"
        for path in sources
        for line in path.read_text(encoding="utf-8").partition("#[cfg(test)]")[0].splitlines()
        if unprintable(line.partition("//")[0])
    ]
    assert not offenders
