"""Builds kestra-host/, the Java program that runs Kestra's engine from its published jars."""

import hashlib
import os
import sys
from pathlib import Path

from lab import toolchain
from lab.cache import cached
from lab.processes import run_quietly

HOST = Path(__file__).resolve().parent / "kestra-host"


def classpath(version: str) -> str:
    """The host and Kestra's jars, built once for each state of the sources."""
    line = f"v{version.partition('.')[0]}"
    sources = sorted([*HOST.glob("src/common/**/*.java"), *HOST.glob(f"src/{line}/**/*.java")])

    def resolve(folder: Path) -> None:
        print(f"Fetching Kestra {version} with Maven; the first time takes a minute or two", file=sys.stderr)
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}", "-Dmdep.prependGroupId=true"]
        order = ["dependency:build-classpath", f"-Dmdep.outputFile={folder / 'order.txt'}", f"-Dmdep.prefix={folder}"]
        _run(
            toolchain.maven(),
            "-q",
            "-U",
            "-B",
            "-f",
            HOST / "pom.xml",
            f"-P{line}",
            f"-Dkestra.version={version}",
            *goal,
            *order,
        )

    # Copies, so that the cache stays whole when Maven's own repository is cleaned.
    jars = (cached(f"kestra-{version}-{_digest(HOST / 'pom.xml')}", resolve) / "order.txt").read_text()

    def compile_into(folder: Path) -> None:
        _run(toolchain.jdk() / "bin/javac", "-nowarn", "-proc:full", "-cp", jars, "-d", folder, *sources)

    classes = cached(f"host-{version}-{_digest(HOST / 'pom.xml', *sources)}", compile_into)
    return os.pathsep.join([str(HOST / "resources"), str(classes), jars])


def _digest(*files: Path) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _run(*command: str | Path) -> None:
    run_quietly(*command, env=toolchain.java_environment())
