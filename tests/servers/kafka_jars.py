"""Downloads and caches Apache Kafka's jars with Maven, and finds a Java that can run them."""

import os
import re
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from rensou_services.runtime.programs import fetch_program, find_program

VERSION = "4.4.0"

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>rensou</groupId><artifactId>test-broker</artifactId><version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


@cache
def find_java():
    """Return the path of Java 17 or later, which Kafka 4 requires.

    An older version on PATH, or the macOS stub, is ignored.
    """
    executable = find_program(["java"], "openjdk")
    output = subprocess.run([executable, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', output)
    return executable if version and int(version[1]) >= 17 else fetch_program(["java"], "openjdk")


@cache
def fetch_kafka_jars():
    directory = user_cache_path("rensou", ensure_exists=True) / f"kafka-{VERSION}"
    if directory.exists():
        return directory
    with tempfile.TemporaryDirectory(dir=directory.parent) as build_directory:
        Path(build_directory, "pom.xml").write_text(POM)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        result = subprocess.run(
            [find_program(["mvn"], "maven"), "-q", "-B", goal, "-DoutputDirectory=jars"],
            cwd=build_directory,
            env=os.environ | {"JAVA_HOME": _get_java_home()},
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise RuntimeError(
                "Kafka tests need a Docker engine, or Apache's jars, which Maven could not "
                f"fetch:\n{result.stdout}{result.stderr}"
            )
        # The rename fails only if a concurrent test run has already created `directory`.
        with suppress(OSError):
            Path(build_directory, "jars").rename(directory)
    return directory


def _get_java_home():
    command = [find_java(), "-XshowSettings:properties", "-version"]
    output = subprocess.run(command, capture_output=True, text=True).stderr
    return re.search(r"java\.home = (.+)", output)[1]
