"""Finding a plug-in by its name, and saying where in its own code it went wrong."""

import inspect
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from pkgutil import resolve_name
from types import FrameType, ModuleType
from typing import Any, Generic, TypeVar, cast

from .charter import sha256
from .errors import BractError
from .schema import suggest
from .text import read_text

Plugin = TypeVar("Plugin")
_BRACT = Path(__file__).parent.parent


class PluginFault(BractError):
    """A plug-in raised, or gave what it must not. The cause names its file and line."""


@dataclass(frozen=True)
class Catalogue(Generic[Plugin]):
    """The plug-ins of one kind: those built in, those installed, and those in a file."""

    kind: str
    group: str
    """That of the entry points."""
    base: type[Any]
    base_name: str
    built_in: Mapping[str, type[Plugin] | str]
    """A class, or `module:Class` for one that is slow to import."""

    def installed(self) -> dict[str, EntryPoint]:
        """No package can take a built-in name."""
        return {point.name: point for point in entry_points(group=self.group) if point.name not in self.built_in}

    def find(self, name: str, home: Path | None = None) -> type[Plugin]:
        """Only given `home`, the folder that it is relative to, is `file.py:Class` run. No charter can give that."""
        if name in self.built_in:
            own = self.built_in[name]
            return cast(type[Plugin], resolve_name(own)) if isinstance(own, str) else own
        title, (path, _, attribute) = f"{self.kind.capitalize()} {name!r}", name.rpartition(":")
        if name.endswith(".py"):
            raise BractError(f"{title} names no class.", f"Write {name}:TheClass.")
        if path.endswith(".py"):
            if home is None:
                raise BractError(
                    f"{title} is a file, which only a simulation runs.",
                    f"Make it a package (`bract new {self.kind} NAME` starts one), and install it at every party.",
                )
            found = vars(_run_file(home / Path(path).expanduser(), title))
            fitting = [key for key, value in found.items() if self._fits(value) and not is_built_in(value)]
            if attribute not in found:
                raise BractError(f"There is no {self.kind} {attribute!r} in {path}.", suggest(attribute, fitting))
            plugin = found[attribute]
        elif name in (installed := self.installed()):
            with faults(title):
                plugin = installed[name].load()
        else:
            raise BractError(f"There is no {self.kind} {name!r}.", suggest(name, [*self.built_in, *installed]))
        if not self._fits(plugin):
            raise BractError(f"{title} is not a subclass of {self.base_name}.", "Derive it from that.")
        if inspect.isabstract(plugin):
            raise BractError(f"{title} lacks {', '.join(sorted(plugin.__abstractmethods__))}.", "Define that method.")
        kind: type[Plugin] = plugin
        return kind

    def _fits(self, value: object) -> bool:
        return isinstance(value, type) and issubclass(value, self.base)


def _run_file(path: Path, title: str) -> ModuleType:
    """Afresh each time, so that an edit counts at once. It can import the files beside it."""
    source = read_text(path, limit=2**24)
    module = ModuleType(f"bract_plugin_{sha256(bytes(path.resolve()))[:16]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with faults(title):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("bract.")


def code_digest(kind: type) -> str:
    """The hash of a plug-in's source: its file, or every Python file of its package."""
    top = sys.modules[kind.__module__.partition(".")[0]]
    paths = [path for folder in getattr(top, "__path__", []) for path in sorted(Path(folder).rglob("*.py"))]
    # Line ends differ between two checkouts of the same code.
    sources = [path.read_bytes().replace(b"\r\n", b"\n") for path in paths or [Path(inspect.getfile(kind))]]
    return sha256(" ".join(map(sha256, sources)).encode())


@contextmanager
def faults(title: str, when: str = "", *, passing: type[BractError] = PluginFault) -> Iterator[None]:
    """Turn whatever a plug-in raises, but for `passing`, into a `PluginFault`."""
    try:
        yield
    except passing:
        raise
    except (Exception, SystemExit) as error:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        what = error.msg if isinstance(error, SyntaxError) else str(error)
        raise fault(title, f"raised {type(error).__name__}{when}", _innermost_own(places), what) from error


def fault(title: str, deed: str, place: tuple[str, int | None] | None, detail: str = "") -> PluginFault:
    detail = f": {detail.strip().rstrip('.'):.500}" if detail else ""
    where = f", at {place[0]}, line {place[1]}" if place else ""
    return PluginFault(f"{title} {deed}{where}{detail}.", "Fix it, and run the command again.")


def returned_at(method: Callable[..., object], *arguments: object) -> tuple[str, int | None]:
    """Call a method again, to see which of its lines returns."""
    code = inspect.unwrap(method).__code__
    lines = [code.co_firstlineno]

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event == "return" and frame.f_code is code:
            lines.append(frame.f_lineno)

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        method(*arguments)
    finally:
        sys.setprofile(before)
    return code.co_filename, lines[-1]


def _innermost_own(places: list[tuple[str, int | None]]) -> tuple[str, int | None] | None:
    """The plug-in's last line, rather than that of a library it called. Its code is the first that is not Bract's."""
    ours = {
        *(marker.parent for marker in _BRACT.glob("*/py.typed")),
        *(Path(sysconfig.get_path("stdlib"), name) for name in ("contextlib.py", "importlib", "pkgutil.py")),
        *(Path(inspect.getfile(sys.modules[name])).parent for name in {"pydantic", "torch"} & {*sys.modules}),
    }
    in_files = (place for place in places if not place[0].startswith("<"))
    if not (foreign := [place for place in in_files if not any(map(Path(place[0]).is_relative_to, ours))]):
        return None
    folder = Path(foreign[0][0]).parent
    return next(place for place in reversed(foreign) if Path(place[0]).parent == folder)
