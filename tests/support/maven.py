"""Jars from Maven, cached outside the checkout."""

import fcntl
import hashlib
import subprocess

from tests.support.programs import CACHE, require

POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>tailwatch</groupId><artifactId>jars</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
PARTS = ("groupId", "artifactId", "version", "type", "classifier")


def classpath(*coordinates):
    """A Java class path with these `group:artifact:version[:type:classifier]` jars and all that they need."""
    home = CACHE / "jars" / hashlib.sha256(" ".join(coordinates).encode()).hexdigest()[:16]
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "lib").exists():
            (home / "pom.xml").write_text(POM.format("".join(map(_dependency, coordinates))))
            copy = [require("mvn"), "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=partial"]
            subprocess.run(copy, cwd=home, check=True)
            (home / "partial").rename(home / "lib")
    return str(home / "lib" / "*")


def _dependency(coordinate):
    parts = zip(PARTS, coordinate.split(":"), strict=False)
    return f"<dependency>{''.join(f'<{name}>{value}</{name}>' for name, value in parts)}</dependency>"
