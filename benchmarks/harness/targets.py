"""A measured figure beside its target."""

import operator
from dataclasses import dataclass

_RELATIONS = {"at least": operator.ge, "over": operator.gt, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    relation: str
    limit: float
    unit: str = "x"

    @property
    def met(self):
        return _RELATIONS[self.relation](self.measured, self.limit)


def table(header, rows):
    """Markdown, with every column but the first aligned to the right."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def target_table(targets):
    rows = [
        [
            target.name,
            f"{target.measured:,.2f}{target.unit}",
            f"{target.relation} {target.limit:g}{target.unit}",
            "met" if target.met else "**missed**",
        ]
        for target in targets
    ]
    return table(["Figure", "Measured", "Target", "Result"], rows)


def conclude(targets):
    """Print the targets and exit, with 1 if any was missed."""
    print(target_table(targets))
    raise SystemExit(0 if all(target.met for target in targets) else 1)
