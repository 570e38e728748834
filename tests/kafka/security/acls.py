"""The ACLs as docs/security.md states them."""

import re

from tests.support.programs import REPOSITORY

_ROW = r"^\| (Topic|Group|TransactionalId) \| `(.+)` \| (\w+) \| (.+) \|$"


def _constant(name):
    return re.sub("(?<=.)(?=[A-Z])", "_", name).upper()


def documented_acls(prefix, input_topic):
    names = {"latency-events": input_topic, "tailwatch.": f"{prefix}."}
    rows = re.findall(_ROW, (REPOSITORY / "docs" / "security.md").read_text(), re.MULTILINE)
    return [
        (_constant(kind), names[name], pattern.upper(), _constant(operation))
        for kind, name, pattern, operations in rows
        for operation in operations.split(", ")
    ]
