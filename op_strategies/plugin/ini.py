"""The vendor's `.ini` files."""

import configparser
from pathlib import Path

from op_strategies.base.errors import AscendError
from op_strategies.base.reading import read_text


def read_ini(path: Path, what: str, *, has_sections: bool = True) -> dict[str, dict[str, str]]:
    """The sections, with their keys in lower case. As in CANN, a key's last value counts."""
    lines = [line.strip() for line in read_text(path, what).split("\n")]
    head = [] if has_sections else ["[ ]"]
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=("#", ";")
    )
    try:
        parser.read_file(head + lines)
    except configparser.MissingSectionHeaderError as error:
        raise AscendError(f"{path}, line {error.lineno}: no [OperatorType] comes first.") from None
    except configparser.ParsingError as error:
        number = error.errors[0][0] - len(head)
        line = lines[number - 1][:80]
        raise AscendError(f"{path}, line {number}: {line!r} is not key=value.") from None
    return {
        name.strip(): {key: value.strip("\"'") for key, value in parser.items(name)}
        for name in parser.sections()
    }
