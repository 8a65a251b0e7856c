"""Builds C++ sources into a plugin library or a program with the host's compiler, and caches them.

Each product is named after all that went into it and appears whole, so processes may share a cache.
"""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from op_strategies.base import deferred
from op_strategies.base.errors import AscendError

_FLAGS = ("-std=c++17", "-O2", "-fPIC", "-pthread", "-fvisibility=hidden", "-fno-strict-aliasing")
_SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_MAX_SHOWN = 30  # lines of the compiler's


class Built(NamedTuple):
    path: Path
    inputs: frozenset[Path]  # every source and header that it was made of


def cache_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    return cache / "tvm-ascend"


def build_library(
    sources: Sequence[Path], include_folders: Sequence[Path], spares: Sequence[Path] = ()
) -> Built:
    """`spares` are further sources, which are compiled only if the library lacks a symbol."""
    with _cache() as cache:
        return _Build(cache, include_folders, (), ["-shared", "-Wl,-z,defs"]).link(sources, spares)


def build_program(
    sources: Sequence[Path],
    include_folders: Sequence[Path],
    flags: Sequence[str] = (),
    libraries: Sequence[Path] = (),
) -> Built:
    """`flags` are the compiler's, and `libraries` are shared ones."""
    linked = [word for path in libraries for word in (str(path), f"-Wl,-rpath,{path.parent}")]
    with _cache() as cache:
        return _Build(cache, include_folders, flags, linked).link(sources, ())


def generated_source(name: str, text: str) -> Path:
    """A file with this text, whose path stays the same so that its object is found again."""
    with _cache() as cache:
        if not (path := cache / _digest([name, text]) / name).is_file():
            path.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as drafts:
                Path(drafts, name).write_bytes(os.fsencode(text))
                os.replace(Path(drafts, name), path)
        return path


@contextlib.contextmanager
def _cache() -> Iterator[Path]:
    cache = cache_folder() / "projects"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        yield cache
    except OSError as error:
        raise AscendError(
            f"it cannot be built in {str(cache)!r}: {error}. "
            "Set XDG_CACHE_HOME to a folder that can be written."
        ) from None


def own_header(name: str) -> Path:
    return _headers_home() / "include" / name


def _headers_home() -> Path:
    if deferred.headers_home is None:
        raise AscendError("a project is built against tvm_ascend's headers. Import it first.")
    return Path(deferred.headers_home)


class _Build:
    def __init__(
        self,
        cache: Path,
        include_folders: Sequence[Path],
        flags: Sequence[str],
        link_flags: Sequence[str],
    ) -> None:
        home, self._link_flags = _headers_home(), link_flags
        self._cache, self._hashes = cache, dict[Path, str]()
        self._compiler = _words("CXX") or ["c++"]
        if (program := shutil.which(self._compiler[0])) is None:
            raise AscendError(
                f"it has to be compiled, and there is no {self._compiler[0]!r}. "
                "Install a C++17 compiler, or name one in CXX."
            )
        self._flags = [
            *_FLAGS,
            "-w",
            "-DTVM_ASCEND_IS_PROJECT=1",
            *(f"-I{folder}" for folder in (Path(home, "include"), *include_folders)),
            f"-idirafter{Path(home, 'fallback')}",
            *flags,
            *_words("CXXFLAGS"),
        ]
        version = os.path.realpath(program), os.stat(program).st_mtime_ns
        paths = [os.environ.get(name) for name in _SEARCH_PATHS]
        self._setting = _digest([version, self._compiler, self._flags, paths])

    def link(self, sources: Sequence[Path], spares: Sequence[Path]) -> Built:
        objects = self._objects(sources)
        for failure in objects:
            if isinstance(failure, AscendError):
                raise failure
        with contextlib.suppress(*[AscendError] * bool(spares)):
            return self._linked(objects)
        objects += self._objects(spares)
        try:
            return self._linked(objects)
        except AscendError as error:
            failures = [str(each) for each in objects if isinstance(each, AscendError)]
            hint = [f"What it lacks may be in this file: {failure}" for failure in failures[:1]]
            raise AscendError("\n".join([str(error), *hint])) from None

    def _objects(self, sources: Sequence[Path]) -> list[Built | AscendError]:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return list(pool.map(self._object, sources))

    def _object(self, source: Path) -> Built | AscendError:
        listing = self._cache / f"{_digest([self._setting, source])}.d"
        with contextlib.suppress(FileNotFoundError):
            inputs = _prerequisites(listing)
            if (path := self._name(source, inputs)).is_file():
                return Built(path, inputs)
        with tempfile.TemporaryDirectory(dir=self._cache) as drafts:
            draft, rule, start = Path(drafts, "o"), Path(drafts, "d"), time.time_ns()
            products: list[str | Path] = ["-MD", "-MT", "o", "-MF", rule, "-o", draft]
            if said := self._run([*self._flags, "-x", "c++", "-c", source, *products]):
                return AscendError(f"{source.name} does not compile:\n{said}")
            inputs = _prerequisites(rule)
            path = self._name(source, inputs)
            if any(file.stat().st_ctime_ns > start for file in inputs):  # saved meanwhile
                path = path.with_stem(f"{path.stem}-{start}")
            os.replace(draft, path)
            os.replace(rule, listing)
        return Built(path, inputs)

    def _name(self, source: Path, inputs: frozenset[Path]) -> Path:
        for file in inputs:
            if file not in self._hashes:
                self._hashes[file] = hashlib.sha256(file.read_bytes()).hexdigest()
        contents = [(file, self._hashes[file]) for file in sorted(inputs)]
        return self._cache / f"{_digest([self._setting, source, contents])}.o"

    def _linked(self, results: Sequence[Built | AscendError]) -> Built:
        objects = [each for each in results if isinstance(each, Built)]
        arguments = [str(each.path) for each in objects]
        arguments += [*self._link_flags, "-pthread", *_words("LDFLAGS")]
        named = [os.stat(word).st_mtime_ns for word in _words("LDFLAGS") if os.path.isfile(word)]
        path = self._cache / (_digest([arguments, named]) + ".so" * ("-shared" in arguments))
        if not path.is_file():
            with tempfile.TemporaryDirectory(dir=self._cache) as drafts:
                if said := self._run([*arguments, "-o", Path(drafts, "so")]):
                    raise AscendError(f"it does not link. LDFLAGS may name libraries.\n{said}")
                os.replace(Path(drafts, "so"), path)
        return Built(path, frozenset().union(*(each.inputs for each in objects)))

    def _run(self, arguments: Sequence[str | Path]) -> str:
        """What the compiler said, if it failed."""
        command = [*self._compiler, *arguments]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        if done.returncode == 0:
            return ""
        lines = done.stderr.splitlines() or [f"{command[0]} ended with {done.returncode}."]
        more = [f"… and {len(lines) - _MAX_SHOWN} more lines"] * (len(lines) > _MAX_SHOWN)
        return "\n".join([*lines[:_MAX_SHOWN], *more])


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise AscendError(f"{variable} cannot be read as a shell would: {error}.") from None


def _digest(parts: Sequence[object]) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _prerequisites(rule: Path) -> frozenset[Path]:
    """The files in a rule that the compiler has written for make."""
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").removeprefix("o:")
    words = re.findall(r"(?:\\[ #]|[^ \n])+", text)
    return frozenset(Path(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)).absolute() for word in words)
