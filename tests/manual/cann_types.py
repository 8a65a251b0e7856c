"""The list of the vendor's types in docs/cann.md."""

import re
import textwrap

from op_strategies.prototype.registry import cann_forms
from tests.manual.listings import ROOT

PAGE = ROOT / "docs" / "cann.md"


def renewed(text):
    listed = textwrap.fill(", ".join(f"`{name}`" for name in sorted(cann_forms())), 100)
    return re.sub(r"(?s)(?<=matched and run:\n\n).*?(?=\n\n)", listed, text)
