"""PostgreSQL with the tdigest extension, listening only on a socket in its own folder."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import REPOSITORY, require


@contextmanager
def open_postgres():
    """Gives the variables that lead `psql` to a new database with the table that docs/topics.md shows."""
    programs = Path(require(*map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), "initdb")).parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)

        def run(program, *arguments):
            subprocess.check_output([programs / program, *arguments], user=user, cwd=home)

        run("initdb", "-D", "data", "-U", "test", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", f"-k {home} -c listen_addresses= -F")
        try:
            variables = {"PGHOST": home, "PGUSER": "test", "PGDATABASE": "postgres"}
            if not psql(variables, "SELECT 1 FROM pg_available_extensions WHERE name = 'tdigest'"):
                require("postgresql-tdigest")
            psql(
                variables,
                re.search(r"```sql\n(.*?)```", (REPOSITORY / "docs/topics.md").read_text(), re.S)[1],
            )
            yield variables
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")


def psql(variables, sql, stdin=b""):
    command = [require("psql"), "-XAt", "-c", sql]
    return subprocess.check_output(command, input=stdin, env=os.environ | variables).decode()
