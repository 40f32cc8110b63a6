"""Every number that affects a verdict has a name, a unit and an origin."""

import ast
import re

import pytest

from tests.sources import functions_in, modules, name_of, tree_of

# These hold only the layout of packets, of readings and of the dashboard's lists.
LAYOUTS = {
    *("identities", "overview", "records", "index", "readings"),
    *("headers", "fields", "packet_classes", "lldp", "host_probes"),
}
DECIDING = [path for path in modules("core/**/*.py") if path.stem not in LAYOUTS]
NOTE = re.compile(r"# [A-Z].* \((protocol|Linux|Windows|Open vSwitch|lab)\b[^)]*\): \S")
PLAIN_NUMBERS = {0, 1, 100}  # nothing, all, and a percentage's whole


def numbers_in(node):
    """Not positions in a sequence, nor the length of an enumeration."""
    if isinstance(node, ast.Subscript):
        return numbers_in(node.value)
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "range":
        return []
    if isinstance(node, ast.Constant):
        return [node] if type(node.value) in (int, float) else []
    return [number for child in ast.iter_child_nodes(node) for number in numbers_in(child)]


def comment_above(lines, number):
    start = number - 1
    while lines[start - 1].startswith("#"):
        start -= 1
    return " ".join(lines[start : number - 1])


@pytest.mark.parametrize("path", DECIDING, ids=name_of)
def test_no_number_lacks_a_name(path):
    tree = tree_of(path)
    bodies = [*functions_in(tree), *(each for each in tree.body if isinstance(each, ast.ClassDef))]
    bare = [n for body in bodies for n in numbers_in(body) if n.value not in PLAIN_NUMBERS]
    assert [(number.lineno, number.value) for number in bare] == []


@pytest.mark.parametrize("path", DECIDING, ids=name_of)
def test_each_constant_states_its_unit_and_its_origin(path):
    lines = path.read_text().splitlines()
    unexplained = [
        lines[node.lineno - 1]
        for node in tree_of(path).body
        if isinstance(node, ast.Assign) and any(n.value not in (0, 1) for n in numbers_in(node))
        if not NOTE.match(comment_above(lines, node.lineno))
    ]
    assert unexplained == [], "write above it, for example: # Seconds (lab): why this long."
