"""Lets a template keep a queue in a namespace, as llama.cpp's copies of Kimi's do.

The meter relies on values that never change. So `append` and `pop(0)` are rewritten to assign a
new list.
"""

from jinja2 import nodes
from jinja2.visitor import NodeTransformer


class RewriteQueues(NodeTransformer):
    def visit_Assign(self, node: nodes.Assign) -> nodes.Node | list[nodes.Node]:  # noqa: N802
        match node.node:
            case nodes.Call(node=nodes.Getattr(node=queue, attr=method), args=[argument]) if (
                isinstance(queue, nodes.Getattr) and isinstance(queue.node, nodes.Name)
            ):
                place = nodes.NSRef(queue.node.name, queue.attr)
            case _:
                return node
        result: nodes.Expr
        changed: nodes.Expr
        if method == "append":
            result, changed = nodes.Const(None), nodes.Add(queue, nodes.List([argument]))
        elif method == "pop" and argument == nodes.Const(0):
            result = nodes.Getitem(queue, argument, "load")
            changed = nodes.Getitem(queue, nodes.Slice(nodes.Const(1), None, None), "load")
        else:
            return node
        steps = [nodes.Assign(node.target, result), nodes.Assign(place, changed)]
        return [step.set_lineno(node.lineno) for step in steps]
