"""The public interface of whichever tvm-ascend is imported, as text that can be compared."""

import contextlib
import dis
import enum
import inspect
import io
import re

import tvm_ascend.cli

PACKAGES = ("op_strategies", "relay_passes", "tvm_ascend")


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] in PACKAGES


def members(cls):
    """Its public methods and attributes, with those that only its instances have."""
    names = set()
    for base in filter(is_ours, cls.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        for method in filter(inspect.isfunction, vars(base).values()):
            names |= {i.argval for i in dis.get_instructions(method) if i.opname == "STORE_ATTR"}
    return {name for name in names if not name.startswith("_")}


def parameters(function):
    """Such as ["x", "axis=1", "*", "name=..."], where "..." is a default that is no literal."""
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(w[0] == "*" for w in words):
            words.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else f"={_literal(parameter.default)}"
        words.append(f"{stars}{parameter.name}{default}")
    return words


def _literal(value):
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    is_literal = value is None or isinstance(value, bool | int | float | str | tuple)
    return repr(value) if is_literal and " at 0x" not in repr(value) else "..."


def broken_calls(old, new):
    """Why a call that fitted the parameters `old` may not fit `new`, or may mean something else."""
    (old_places, old_defaults, old_stars), (places, defaults, stars) = _parsed(old), _parsed(new)
    if places[: len(old_places)] != old_places or ("*" in old_stars and places != old_places):
        yield f"its positional parameters were {old_places} and are {places}"
    yield from (f"it lost its {star}parameter" for star in old_stars - stars)
    for name, default in old_defaults.items():
        if name not in defaults:
            yield f"it lost {name!r}"
        elif default and defaults[name] != default and (default != "..." or not defaults[name]):
            yield f"the default of {name!r} was {default} and is {defaults[name] or 'gone'}"
    yield from (f"it needs {n!r}" for n in defaults if n not in old_defaults and not defaults[n])


def _parsed(words):
    first_star = next((n for n, word in enumerate(words) if word[0] == "*"), len(words))
    places = [word.partition("=")[0] for word in words[:first_star]]
    defaults = dict(word.partition("=")[::2] for word in words if word[0] != "*")
    stars = {"*" * word.count("*") for word in words if word[0] == "*" and word != "*"}
    return places, defaults, stars


def command_lines(*command):
    """Each command, and each with each of its options, as the help shows them."""
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.suppress(SystemExit):
        tvm_ascend.cli.main([*command, "--help"])
    options, _, commands = text.getvalue().partition("\nOptions:")[2].partition("\nCommands:")
    yield (start := " ".join(["tvm-ascend", *command]))
    for flags, value in re.findall(r"^  (-[\w-]+(?:(?:, | / )-[\w-]+)*)( \S+)?", options, re.M):
        choices = re.findall(r"\w+", value) if "|" in value else ["VALUE"] if value else [""]
        for flag in re.findall(r"-[\w-]+", flags):
            yield from (f"{start} {flag} {choice}".strip() for choice in choices)
    for name in re.findall(r"^  (\S+)", commands, re.M):
        yield from command_lines(*command, name)
