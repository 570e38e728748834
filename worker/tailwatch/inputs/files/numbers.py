"""Numbers as spreadsheets write them: 1,234.5 or 1.234,5 or 1 234,5."""

import re
from collections.abc import Sequence

_SPACERS = " '\u00a0\u202f"
# Three digits after a lone mark could be a decimal or a group of thousands, and so prove nothing.
_PROOF = (
    r"(?m)\d[{mark}](?:\d\d?|\d{{4,}})$"
    r"|(?:^0|\d{{4}}|[{other}]\d{{3}})[{mark}]\d+$"
    r"|\d(?:[{other}]\d{{3}}){{2}}$"
)
_SHORTENED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_NUMBER = r"(?:\d+|[1-9]\d?\d?(?:[{other}" + _SPACERS + r"]\d{{3}})+)(?:[{mark}]\d+)?"
_OTHER_MARK = {".": ",", ",": "."}


class NumberStyle:
    """Learns a column's decimal mark from the cells that leave no doubt about it."""

    def __init__(self) -> None:
        self._mark: str | None = None

    def plain(self, cells: Sequence[str]) -> Sequence[str]:
        """The cells as Python spells numbers. Those still in doubt stay as they are, to be rejected."""
        column = "\n".join(cells)
        if self._mark != "," and not any(sign in column for sign in "," + _SPACERS):
            return cells
        self._mark = self._mark or _proven_mark(column)
        # Where no mark is proven, spaces can still be dropped, but commas cannot.
        mark, other = (self._mark, _OTHER_MARK[self._mark]) if self._mark else (".", " ")
        number = re.compile(_NUMBER.format(mark=mark, other=other))
        respell = str.maketrans(mark, ".", other + _SPACERS)
        return [cell.translate(respell) if number.fullmatch(cell.strip()) else cell for cell in cells]


def shortened_times(cells: Sequence[str]) -> dict[int, str]:
    """The rows where a spreadsheet has cut an epoch time down to 1.76761E+12, which is hours out."""
    if "E+" not in "".join(cells):
        return {}
    return {
        row: f"the time {cell} has lost digits; save the column as whole numbers"
        for row, cell in enumerate(cells)
        if _SHORTENED.fullmatch(cell)
    }


def _proven_mark(column: str) -> str | None:
    point, comma = (
        len(re.findall(_PROOF.format(mark=mark, other=other), column)) for mark, other in _OTHER_MARK.items()
    )
    return None if point == comma else "." if point > comma else ","
