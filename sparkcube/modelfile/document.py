"""A model as it was written: its data, the line of each part, and the problems found in it."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.reader import ReaderError

from sparkcube.errors import ModelError, Problem
from sparkcube.sql.expressions import ExpressionError
from sparkcube.words import find, fold

Place = tuple[str | int, ...]

MAX_BYTES = 2_000_000
MAX_VALUES = 200_000
# Each fault costs a search of the model for a suggestion.
MAX_FAULTS = 200
_NAMED_PARTS = ("attributes", "dimensions", "measures", "calculations", "hierarchies")


class Document:
    def __init__(self, written: str | Path | Mapping[str, Any]) -> None:
        self.problems: list[Problem] = []
        self.broken: set[str] = set()
        """Names whose own problem is reported, so that their uses are not reported too."""
        self._lines: dict[Place, int] = {}
        self._included: dict[Place, Path] = {}
        self._values = 0
        self._faults = 0
        if isinstance(written, Mapping):
            self.name, self.folder = "the model", Path.cwd()
            self.data = self._plain(written, ())
        else:
            file = Path(written).expanduser()
            self.name, self.folder = str(written), file.absolute().parent
            self.data = self._plain(self._read(file, None), ())
        self._include_dimensions()

    def copy(self) -> "Document":
        """One whose further problems are its own."""
        other = copy.copy(self)
        other.problems = list(self.problems)
        return other

    def report(self, place: Place, message: str) -> None:
        folded = _folded(place)
        line = next((self._lines[folded[:n]] for n in range(len(folded), 0, -1) if folded[:n] in self._lines), None)
        shown = place[2:] if len(place) > 3 and folded[0] == "measure_groups" else place
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in shown).lstrip(".")
        file = self._included.get(folded[:2]) if len(place) > 2 else None
        self.problems.append(Problem(where, message, line, file.name if file else None))
        self._count_fault()

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Report an `ExpressionError` as a problem here, and go on."""
        try:
            yield
        except ExpressionError as error:
            quoted = fold(str(error)).split(". ")[0].split("'")[1:-1]
            if self.broken.isdisjoint(quoted):
                self.report(place, str(error))
            else:
                self._count_fault()
            if len(place) > 1 and place[-2] in _NAMED_PARTS:
                self.broken.add(fold(str(place[-1])))

    def folder_of(self, place: Place) -> Path:
        """What a relative path at this place is relative to."""
        file = self._included.get(_folded(place[:2]))
        return file.parent if file else self.folder

    def raise_problems(self) -> None:
        if self.problems:
            raise ModelError(self.name, self.problems)

    def _count_fault(self) -> None:
        self._faults += 1
        if self._faults >= MAX_FAULTS:
            stopped = Problem("", f"checking stopped after {MAX_FAULTS} faulty parts. Mend these, and check again.")
            raise ModelError(self.name, [*self.problems, stopped])

    def _include_dimensions(self) -> None:
        dimensions = self.data.get(find("dimensions", self.data))
        if not isinstance(dimensions, dict):
            return
        for name, value in list(dimensions.items()):
            if isinstance(value, str):
                place, file = ("dimensions", name), self.folder / value
                try:
                    content = self._read(file, file.name)
                except ModelError as error:
                    for problem in error.problems:
                        if problem.line:
                            self.problems.append(problem)
                        else:
                            self.report(place, problem.message)
                    self.broken.add(fold(name))
                    del dimensions[name]
                else:
                    self._included[_folded(place)] = file
                    dimensions[name] = self._plain(content, place)

    def _read(self, file: Path, shown: str | None) -> Mapping[str, Any]:
        line = None
        try:
            if file.stat().st_size > MAX_BYTES:
                raise OSError(0, f"it is larger than the limit of {MAX_BYTES:,} bytes")
            raw = file.read_bytes()
            yaml = YAML()
            yaml.Composer = _NamesAsKeys
            documents = [content for content in yaml.load_all(raw) if content is not None]
            if len(documents) == 1 and isinstance(documents[0], Mapping):
                return documents[0]
            message = f"{file.name} must hold one YAML mapping, with keys such as 'name' or 'source'."
        except OSError as error:
            message = f"cannot read {file}: {error.strerror}."
        except ReaderError as error:
            line = raw.count(b"\n", 0, error.position) + 1
            message = "this line has a character that is not UTF-8 text. Save the file as UTF-8."
        except _KeyIsNoNameError as error:
            line = error.line
            message = (
                "a list or a mapping stands where a name should. Write one `name: value` for each name, "
                "and put quotes around text that starts with [ or {."
            )
        except MarkedYAMLError as error:
            line, message = error.problem_mark.line + 1, _yaml_advice(error, raw)
        except (YAMLError, ValueError, RecursionError) as error:
            message = f"this is not valid YAML: {error}"
        raise ModelError(self.name, [Problem("", message, line, shown)])

    def _plain(self, value: Any, place: Place) -> Any:
        """A copy in built-in types, noting lines on the way."""
        self._values += 1
        if self._values > MAX_VALUES or len(place) > 20:
            raise ModelError(self.name, [Problem("", f"it expands to over {MAX_VALUES:,} values or 20 levels.")])
        if isinstance(value, CommentedMap | CommentedSeq):
            for key, position in (value.lc.data or {}).items():
                step = key if isinstance(value, CommentedSeq) else str(key)
                self._lines[_folded((*place, step))] = position[0] + 1
        if isinstance(value, Mapping):
            return {str(key): self._plain(item, (*place, str(key))) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item, (*place, i)) for i, item in enumerate(value)]
        return str(value) if isinstance(value, str | Path) else value


class _KeyIsNoNameError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


class _NamesAsKeys(Composer):
    """YAML allows any value as a key, and ruamel fails on some only once it has lost their lines."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        line = self.parser.peek_event().start_mark.line + 1
        node = super().compose_node(parent, index)
        is_key = isinstance(parent, MappingNode) and index is None
        if is_key and not isinstance(node, ScalarNode):
            raise _KeyIsNoNameError(line)
        return node


def _folded(place: Place) -> Place:
    return tuple(fold(part) if isinstance(part, str) else part for part in place)


def _yaml_advice(error: MarkedYAMLError, raw: bytes) -> str:
    problem = str(error.problem)
    if "duplicate key" in problem:
        # ruamel goes on to quote both values, which may be secrets.
        return f"{problem.split(' with value')[0]}. Remove one of the two."
    if "\\t" in problem:
        return "YAML does not allow tabs for indentation. Use spaces."
    if raw.lstrip().startswith(b"```"):
        return "the file starts with a Markdown fence. Remove the lines of backticks."
    if any("\xa0".encode() in line for line in raw.splitlines()[max(error.problem_mark.line - 1, 0) :][:2]):
        return "this line or the one before has a non-breaking space, as pasted text can. Type a plain space there."
    return (
        f"this is not valid YAML: {problem}. Check the indentation, and put quotes around a value that starts "
        "with a backtick or a quote, or has ': ' in it."
    )
