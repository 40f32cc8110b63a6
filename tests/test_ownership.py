"""Each piece of state has one module that writes it, and a question changes nothing."""

import ast
import re
import sys
from collections import defaultdict

import numpy as np
import pytest

from sdn_guard.core.flows import index
from sdn_guard.core.identities import TCP, UDP
from tests.simulation import HOMES, A, N, Simulation, V
from tests.sources import functions_in, modules, name_of, tree_of
from tests.test_golden import play
from tests.traffic import Traffic

CONTROLLER = modules(
    *("app.py", "core/**/*.py", "captures/tap.py", "captures/scan.py", "captures/rows.py"),
    *(f"openflow/{name}.py" for name in ("connection", "registry", "dispatch", "turns")),
    *(f"service/{name}.py" for name in ("bridge", "link", "recorder", "state", "history")),
)
# The methods by which built-in containers and arrays change.
MUTATORS = {
    *("append", "appendleft", "extend", "insert", "pop", "popleft", "popitem", "setdefault"),
    *("update", "discard", "clear", "fill", "sort", "put"),
}
QUESTION = re.compile(r"_?(is|has|may|wants|needs|awaits|spares|shows|covers)(_|$)")


def attribute_behind(node, aliases):
    """The attribute that an expression such as `a.b[c]` is, or lies within."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Name):
        return aliases.get(node.id)
    return node if isinstance(node, ast.Attribute) else None


def writes_in(function):
    """The attributes that a function assigns to, deletes from, or changes in place."""
    aliases, written = {}, []
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.NamedExpr):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            is_pairwise = isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple)
            pairs = (
                zip(target.elts, node.value.elts, strict=False)
                if is_pairwise
                else [(target, node.value)]
            )
            for name, value in pairs:
                if isinstance(name, ast.Name) and isinstance(value, ast.Attribute):
                    aliases[name.id] = value
    for node in ast.walk(function):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            written.append(attribute_behind(node, aliases))
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", None) in MUTATORS:
            written.append(attribute_behind(node.func.value, aliases))
    return list(filter(None, written))


def foreign_writes(tree):
    """Writes to attributes that this module neither declares in a class nor sets on `self`."""
    writes = [each for function in functions_in(tree) for each in writes_in(function)]
    own = {each.attr for each in writes if ast.unparse(each.value) == "self"}
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef):
            own |= {each.target.id for each in node.body if isinstance(each, ast.AnnAssign)}
    return sorted({ast.unparse(each) for each in writes if each.attr not in own})


def questions_that_write(tree):
    """Properties and methods named as questions that write, or call a method here that does."""
    functions = [each for each in functions_in(tree) if isinstance(each, ast.FunctionDef)]
    writers = {each.name for each in functions if writes_in(each)}
    for _ in functions:
        for function in functions:
            called = {ast.unparse(n.func) for n in ast.walk(function) if isinstance(n, ast.Call)}
            if any(f"self.{name}" in called for name in writers):
                writers.add(function.name)
    return [
        each.name
        for each in functions
        if each.name in writers
        and (QUESTION.match(each.name) or "property" in map(ast.unparse, each.decorator_list))
    ]


@pytest.mark.parametrize("path", CONTROLLER, ids=name_of)
def test_a_module_writes_only_its_own_state_and_never_when_asked_a_question(path):
    assert foreign_writes(tree_of(path)) == []
    assert questions_that_write(tree_of(path)) == []


@pytest.mark.parametrize(
    "line",
    [
        "table.errors[row] = 0",
        "self._poller.settings = settings",
        "self._policy.pardons.pop(address)",
        "pardons = self._policy.pardons; del pardons[address]",
        "block.dropped += 1",
    ],
)
def test_a_foreign_write_is_found(line):
    assert foreign_writes(ast.parse(f"def method(self): {line}"))


def test_a_question_that_writes_by_way_of_another_method_is_found():
    source = "def is_flooded(self): self._note()\ndef _note(self): self._seen.clear()"
    assert questions_that_write(ast.parse(source)) == ["is_flooded"]


def test_each_column_is_written_only_by_the_module_that_asked_for_it(monkeypatch):
    """While traffic runs, which also finds what the syntax cannot show."""
    writers, make = defaultdict(set), index.Index.column

    class Watched(np.ndarray):
        owner = None

        def __setitem__(self, key, value):
            writer = sys._getframe(1).f_globals["__name__"]
            if self.owner and writer != index.__name__:  # which zeroes what is freed
                writers[self.owner].add(writer)
            super().__setitem__(key, value)

    def watched(*arguments):
        caller, column = sys._getframe(1), make(*arguments).view(Watched)
        column.owner = caller.f_globals["__name__"], caller.f_lineno
        return column

    monkeypatch.setattr(index.Index, "column", watched)
    play(simulation := Simulation())
    simulation.run(1, Traffic(HOMES[N], N, A, TCP, requests=3000), Traffic(HOMES[A], A, V, UDP, 9))
    assert len(writers) > 30
    assert {owner: found for owner, found in writers.items() if found != {owner[0]}} == {}
