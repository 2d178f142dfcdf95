"""Holds the rules on plain code that no linter knows."""

import ast
from collections import Counter
from functools import cache
from pathlib import Path

from kirocord.chat.hub import Hub

ROOT = Path(__file__).parents[1]


@cache
def nodes():
    return [
        (file.relative_to(ROOT), node)
        for folder in ("bot", "acp")
        for file in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
    ]


def where(is_flawed):
    return [f"{file}:{node.lineno}" for file, node in nodes() if is_flawed(node)]


def is_a_condition(node):
    match node:
        case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Name("bool")):
            return True
        case ast.Name(name) | ast.Attribute(attr=name):
            return name.lstrip("_").startswith(("is_", "has_"))
    return False


def test_no_condition_is_used_as_a_number():
    def is_flawed(node):
        match node:
            case ast.BinOp(left, ast.Mult() | ast.Add() | ast.Sub(), right):
                return is_a_condition(left) or is_a_condition(right)
            case ast.Compare(left, [ast.Gt() | ast.Lt()]) | ast.Subscript(slice=left):
                return is_a_condition(left)
        return False

    assert not where(is_flawed)


def test_a_statement_assigns_several_names_only_to_swap_or_unpack():
    def is_flawed(node):
        match node:
            case ast.Assign([ast.Tuple(names)], ast.Tuple(values)):
                return sorted(map(ast.unparse, names)) != sorted(map(ast.unparse, values))
        return False

    assert not where(is_flawed)


def test_each_class_has_a_docstring_and_a_name_of_its_own():
    classes = [node for _, node in nodes() if isinstance(node, ast.ClassDef)]
    assert not [each.name for each in classes if not ast.get_docstring(each)]
    names = Counter(each.name.lstrip("_") for each in classes)
    assert not [name for name, number in names.items() if number > 1]


def test_the_hub_stays_small():
    assert len([name for name in vars(Hub) if not name.startswith("_")]) <= 35
