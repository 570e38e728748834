"""Jars from Maven, cached outside the checkout."""

import fcntl
import hashlib
import os
import ssl
import subprocess
import warnings
from contextlib import suppress

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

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
            trust = _trust_as_python_does(home) if copy[0].startswith(str(CACHE)) else {}
            subprocess.run(copy, cwd=home, check=True, env=trust | dict(os.environ))
            (home / "partial").rename(home / "lib")
    return str(home / "lib" / "*")


def _trust_as_python_does(folder):
    """A fetched Java has its own list of authorities, which lacks that of a company's proxy or mirror."""
    entries = []
    for data in ssl.create_default_context().get_ca_certs(binary_form=True):
        with warnings.catch_warnings(action="error"), suppress(Warning, ValueError):  # a few are malformed
            entries.append(pkcs12.PKCS12Certificate(x509.load_der_x509_certificate(data), None))
    if not entries:
        return {}
    (folder / "trusted.p12").write_bytes(pkcs12.serialize_java_truststore(entries, NoEncryption()))
    return {"MAVEN_OPTS": "-Djavax.net.ssl.trustStore=trusted.p12"}


def _dependency(coordinate):
    parts = zip(PARTS, coordinate.split(":"), strict=False)
    return f"<dependency>{''.join(f'<{name}>{value}</{name}>' for name, value in parts)}</dependency>"
