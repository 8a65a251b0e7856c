"""Listings in the docs that are copies of a file's code.

A comment before a fenced block names the file, and the top-level definitions to copy:

    <!-- listing: tutorials/custom_ops/add_custom.py Tiling tiling -->

With no names it copies all that follows the file's docstring.
"""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
LISTING = re.compile(r"(<!-- listing: (.+?) -->\n```python\n).*?^```$", re.S | re.M)


def pages():
    every = sorted((ROOT / "docs").glob("*.md"))
    return [page for page in every if "<!-- listing:" in page.read_text(encoding="utf-8")]


def renewed(text):
    return LISTING.sub(lambda match: f"{match[1]}{_code(*match[2].split())}\n```", text)


def _code(file, *names):
    source = (ROOT / file).read_text(encoding="utf-8")
    lines, (docstring, *statements) = source.splitlines(), ast.parse(source).body
    if not names:
        return "\n".join(lines[docstring.end_lineno :]).strip()
    definitions = {}
    for node in statements:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        definitions[getattr(node, "name", None)] = "\n".join(lines[first - 1 : node.end_lineno])
    return "\n\n\n".join(definitions[name] for name in names)
