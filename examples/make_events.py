"""Writes events.csv beside this file: four simulated minutes of three services.

From 10:02 to 10:03, one in three requests to `checkout` on version v2 takes about four seconds.
"""

import csv
import random
from pathlib import Path

START_MS = 1_767_607_200_000  # 2026-01-05T10:00:00Z
MEDIAN_MS = {"checkout": 40, "search": 25, "cart": 8}


def main():
    chance = random.Random(1)
    with Path(__file__).with_name("events.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["timestamp", "service", "latency_ms", "version", "host"])
        for elapsed_ms in range(0, 240_000, 50):
            (service,) = chance.choices(list(MEDIAN_MS), weights=[3, 1, 1])
            host = chance.randint(1, 8)
            version = "v2" if service == "checkout" and host > 6 else "v1"
            latency_ms = MEDIAN_MS[service] * chance.lognormvariate(0, 0.5)
            if version == "v2" and 120_000 <= elapsed_ms < 180_000 and chance.random() < 1 / 3:
                latency_ms += chance.uniform(3500, 4500)
            writer.writerow([START_MS + elapsed_ms, service, f"{latency_ms:.1f}", version, f"web-{host}"])


if __name__ == "__main__":
    main()
