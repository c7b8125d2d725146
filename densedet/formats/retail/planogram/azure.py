"""The JSON of Azure's shelf analysis: `Products`, `Fixtures` (shelves) and `Positions`, with y growing downward."""

import json
import math
import re
from typing import Any, NamedTuple

from densedet.errors import InputError
from densedet.formats.parse_report import FileRead
from densedet.formats.retail.planogram.bay import Bay, ScaledFacing, scaled_bay
from densedet.formats.retail.planogram.limits import FacingCount
from densedet.formats.retail.product_names import Mention, ProductNames
from densedet.formats.text import read_text
from densedet.storage.location import Location

_LISTS = ("products", "fixtures", "positions")
_TOKENS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[}{\n]')


class _Record(dict[str, Any]):
    """An object with its keys in lower case, since the samples write `ProductId` and the service `productId`."""

    origin = ""

    def text(self, key: str) -> str:
        if not isinstance(value := self.get(key.lower()), str | int) or value == "":
            raise InputError(f"{self.origin}: {key} is missing, or is no text. Correct it.")
        return str(value)

    def number(self, key: str, above: float = -math.inf) -> float:
        try:
            if above < (value := float(self[key.lower()])) < math.inf:
                return value
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"{self.origin}: {key} must be a{' positive' * (above == 0)} number. Correct it.")

    def referred(self, key: str, among: dict[str, "_Record"]) -> "_Record":
        if self.text(key) not in among:
            raise InputError(
                f"{self.origin}: no entry of {key.removesuffix('Id')}s has the Id {self.text(key)}. Add one."
            )
        return among[self.text(key)]


class _Position(NamedTuple):
    facing: ScaledFacing
    origin: str
    fixture: _Record


def read(file: Location, encoding: str | None, names: ProductNames) -> tuple[list[Bay], FileRead]:
    plan = _plan(file, read_text(file, encoding))
    products, fixtures = _by_id(plan["products"]), _by_id(plan["fixtures"])
    positions = []
    for number, position in enumerate(plan["positions"], 1):
        product, x, y = position.referred("ProductId", products), position.number("X"), position.number("Y")
        box = (x, y, x + product.number("W", 0), y + product.number("H", 0))
        name = names.name_of(Mention(product.text("Name"), sku=product.text("Id")), product.origin)
        fixture = position.referred("FixtureId", fixtures)
        facing = ScaledFacing(box, name, str(position.get("id", number)), fixture.text("Id"), fixture.number("Y"))
        positions.append(_Position(facing, position.origin, fixture))

    bays, count, groups = [], FacingCount(), _side_by_side(positions)
    for number, own in enumerate(groups, 1):
        for facing, origin, _ in own:
            count.add(1, origin, "", number, facing.shelf_y)
        bays.append(scaled_bay(None, str(number) if len(groups) > 1 else None, [each.facing for each in own]))
    return bays, FileRead(role="planogram", path=str(file), format="Azure's JSON")


def _plan(file: Location, text: str) -> _Record:
    # The parser completes objects in the order in which they close.
    line, opened, starts = 1, [], []
    for token in _TOKENS.findall(text):
        line += token == "\n"
        if token == "{":
            opened.append(line)
        elif token == "}" and opened:
            starts.append(opened.pop())
    lines = iter(starts)

    def record(members: dict[str, Any]) -> _Record:
        result = _Record({key.lower(): value for key, value in members.items()})
        result.origin = f"{file}, line {next(lines)}"
        return result

    try:
        plan = json.loads(text, object_hook=record)
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: this is not valid JSON ({error.msg}). Correct it.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{file} is nested too deeply, or has too long a number, to be a plan. Check it.") from None
    if isinstance(plan, _Record):
        plan = plan.get("planogram", plan)  # as in a request to the service
    for name in _LISTS:
        items = plan.get(name) if isinstance(plan, _Record) else None
        if not isinstance(items, list) or not all(isinstance(item, _Record) for item in items):
            raise InputError(
                f"{file}, line 1: there is no list of {name.capitalize()}. A plan in JSON has Azure's Products, "
                "Fixtures and Positions."
            )
    return plan  # type: ignore[no-any-return]


def _by_id(records: list[_Record]) -> dict[str, _Record]:
    by_id: dict[str, _Record] = {}
    for record in records:
        if by_id.setdefault(record.text("Id"), record) != record:
            raise InputError(f"{record.origin}: an earlier entry has the Id {record.text('Id')} too. Change one.")
    return by_id


def _side_by_side(positions: list[_Position]) -> list[list[_Position]]:
    """A bay is the fixtures that lie above one another."""
    groups: list[list[_Position]] = []
    end = -math.inf
    for position in sorted(positions, key=lambda position: position.fixture.number("X")):
        left, width = position.fixture.number("X"), position.fixture.number("W", 0)
        if left + 0.1 * width > end:
            groups.append([])
        groups[-1].append(position)
        end = max(end, left + width)
    return groups
