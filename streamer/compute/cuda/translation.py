"""Rebuilds a function that was written on lanes as one for a single CUDA thread.

The source is the same. The names that it uses are bound to their counterparts in `cuda.lanes`, or
to rebuilt helpers, and its operators are replaced by ones that stay in float32 as lanes do.
"""

import ast
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

from streamer.compute import lanes, pixels
from streamer.compute.cuda import lanes as thread
from streamer.compute.cuda import primitives

_OPERATORS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_IN_SINGLE_PRECISION = {
    f"__{each.__name__}__": primitives.in_single_precision(each) for each in _OPERATORS.values()
}
_SHARED_LOOPS = ("each_layer(", "each_row(", "each_column(", "each_item(")
_COUNTERPARTS = {
    id(getattr(lanes if hasattr(lanes, name) else pixels, name)): getattr(thread, name)
    for name in thread.__all__
} | {id(min): thread.smaller, id(max): thread.larger}


def translated(function: Any, prologue: Sequence[Any] = ()) -> Callable[..., Any]:
    """A plain function for numba-cuda to compile, from a module's kernel or helper.

    Each argument first passes through the function that has its place in `prologue`.
    """
    function = getattr(function, "py_func", function)
    lines, first_line = inspect.getsourcelines(function)
    tree = ast.increment_lineno(ast.parse("".join(lines)), first_line - 1)
    (definition,) = tree.body
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    scope = {"min": min, "max": max} | function.__globals__ | _IN_SINGLE_PRECISION
    scope |= {
        name: _on_a_thread(scope[name]) for name in function.__code__.co_names if name in scope
    }
    for argument, first in zip(definition.args.args, prologue, strict=False):
        name = argument.arg
        scope[f"__{name}__"] = first
        definition.body[:0] = ast.parse(f"{name} = __{name}__({name})").body
    tree = ast.fix_missing_locations(_Rewriter().visit(tree))
    exec(compile(tree, function.__code__.co_filename, "exec"), scope)
    return scope[function.__name__]


def _on_a_thread(value: Any) -> Any:
    value = _COUNTERPARTS.get(id(value), value)
    ours = inspect.isfunction(value) and value.__module__ == thread.__name__
    return _helper(value) if ours or hasattr(value, "py_func") else value


@functools.cache
def _helper(function: Any) -> Any:
    return primitives.device_function(translated(function))


class _Rewriter(ast.NodeTransformer):
    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        # A thread takes one turn of a loop from `pixels`. NVVM cannot see that, and unrolls it.
        if ast.unparse(node.iter).startswith(_SHARED_LOOPS):
            node.body.append(ast.Break())
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return _call(node.op, node.left, node.right) or node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        simple = len(node.ops) == 1  # Lanes cannot be compared in a chain, so those are numbers.
        return (simple and _call(node.ops[0], node.left, node.comparators[0])) or node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        before = self.visit(ast.parse(ast.unparse(node.target), mode="eval").body)
        self.generic_visit(node)
        after = _call(node.op, before, node.value)
        return ast.copy_location(ast.Assign([node.target], after), node) if after else node


def _call(symbol: ast.AST, a: ast.expr, b: ast.expr) -> ast.expr | None:
    function = _OPERATORS.get(type(symbol))
    return function and ast.Call(ast.Name(f"__{function.__name__}__", ast.Load()), [a, b], [])
