"""The contenders that run on the JVM, behind the same kind of function as those in sketches.py."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tailwatch.accuracy.exact import QUANTILES
from tests.support.maven import classpath

JARS = (
    "com.tdunning:t-digest:3.3",
    "com.datadoghq:sketches-java:0.8.3",
    "org.hdrhistogram:HdrHistogram:2.2.2",
    "org.apache.spark:spark-catalyst_2.13:3.5.3",  # for its Greenwald-Khanna summary
)


@contextmanager
def java_sketches():
    """Gives a function of a sketch's name, a workload and a size setting."""
    source = Path(__file__).with_name("Sketches.java")
    command = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", classpath(*JARS), source, *map(str, QUANTILES)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as java:

        def measure(name, workload, size):
            numbers = [[size, len(workload.tree)]]
            for hosts in workload.tree:
                numbers += [[len(hosts)], [len(values) for values in hosts], *hosts]
            java.stdin.write(len(name).to_bytes(2) + name.encode())
            java.stdin.write(np.concatenate(numbers).astype(">f8").tobytes())
            java.stdin.flush()
            size_bytes, *estimates = java.stdout.readline().split()
            return int(size_bytes), list(map(float, estimates))

        yield measure
