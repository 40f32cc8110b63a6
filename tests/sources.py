"""The package's source as syntax trees, for the tests of its structure."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "sdn_guard"


def modules(*patterns):
    return sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))


def name_of(path):
    return str(path.relative_to(PACKAGE))


def tree_of(path):
    return ast.parse(path.read_text())


def functions_in(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
