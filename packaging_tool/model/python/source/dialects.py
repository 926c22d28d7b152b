"""Rewrite the source of newer Pythons, line for line, into what this Python's `ast` can parse.

What tree-sitter's grammar cannot place is left, and fails to parse.
"""

import re

import tree_sitter
import tree_sitter_python

_LANGUAGE = tree_sitter.Language(tree_sitter_python.language())
# Newer than the grammar: lazy imports, and unpacking in a dict comprehension.
_LAZY_IMPORT = re.compile(r"^([ \t]*)lazy[ \t]+(?=import |from )", re.MULTILINE)
_UNPACKED_DICTS = re.compile(r"\{\s*?\*\*(?=[\w.()\[\]]+\s+for\b)")
_OPAQUE = b"__opaque__"  # a name that is never defined, so that its value is unknown


def translated(text: str) -> str:
    text = _UNPACKED_DICTS.sub("{__opaque__: ", _LAZY_IMPORT.sub(r"\1", text))
    source = text.encode()
    root = tree_sitter.Parser(_LANGUAGE).parse(source).root_node
    return (source[: root.start_byte] + _rewritten(root, source)).decode()


def _rewritten(node: tree_sitter.Node, source: bytes) -> bytes:
    old = source[node.start_byte : node.end_byte]
    new = _replacement(node, old, source)
    if new is not None:
        return new + b"\\\n" * (old.count(b"\n") - new.count(b"\n"))
    parts, done = [], node.start_byte
    for child in node.children:
        parts += [source[done : child.start_byte], _rewritten(child, source)]
        done = child.end_byte
    return b"".join([*parts, source[done : node.end_byte]])


def _replacement(node: tree_sitter.Node, old: bytes, source: bytes) -> bytes | None:
    parent = node.parent.type if node.parent else ""

    def call(name: bytes, arguments: list[tree_sitter.Node]) -> bytes:
        parts = (_rewritten(child, source) for child in arguments if child.type != "comment")
        return name + b"(" + b", ".join(parts) + b")"

    match node.type:
        case "type_alias_statement":
            return b"pass"
        case "type_parameter" if parent in ("function_definition", "class_definition"):
            return b""
        case "except_clause" if len(kinds := node.children_by_field_name("value")) > 1:
            rest = source[kinds[-1].end_byte : node.children[-1].start_byte]
            return call(b"except ", kinds) + rest + _rewritten(node.children[-1], source)
        case "list_splat" if parent.endswith(("comprehension", "generator_expression")):
            return call(_OPAQUE, node.named_children)
        case "concatenated_string":
            return b"(" + b" + ".join(call(b"", [child]) for child in _strings(node)) + b")"
        case "string":
            return _string(node, old, source)

    return None


def _strings(node: tree_sitter.Node) -> list[tree_sitter.Node]:
    return [child for child in node.named_children if child.type == "string"]


def _string(node: tree_sitter.Node, old: bytes, source: bytes) -> bytes:
    opening = source[node.start_byte : node.children[0].end_byte].lower()
    if b"f" not in opening and b"t" not in opening:
        return old
    parts = []
    for child in node.children[1:-1]:
        if expression := child.child_by_field_name("expression"):
            parts.append(b"str((" + _rewritten(expression, source) + b"))")
        else:
            parts.append(repr(source[child.start_byte : child.end_byte].decode()).encode())
    return b'"".join([' + b", ".join(parts) + b"])"
