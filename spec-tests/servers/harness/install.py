"""Installs the pinned servers, each in its own directory, again only when its recipe changes."""

import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ["DELTAIC_SERVERS"])


def maven(name: str) -> str:
    """The recipe that puts the jars of jvm/NAME/pom.xml into `lib`."""
    plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
    return (
        f'mvn -q -B {plugin}:copy-dependencies -DoutputDirectory="$PWD/lib" -f "$HERE/jvm/{name}"'
    )


# Name: the shell command that fills its directory, and the files that the command reads.
RECIPES: dict[str, tuple[str, list[str]]] = {
    "python": (
        'python3 -m venv . && bin/pip install -q --no-compile -r "$HERE/requirements.txt"',
        ["requirements.txt"],
    ),
    "minio": (
        'micromamba create -q -y -p "$PWD/env" -c conda-forge minio-server=2025.01.20.14.49.07',
        [],
    ),
    "azurite": ("npm install --prefix . --silent --no-audit --ignore-scripts azurite@3.35.0", []),
    "hdfs": (
        maven("hadoop") + ' && javac -proc:none -cp "lib/*" -d lib "$HERE"/jvm/hadoop/*.java',
        ["jvm/hadoop/pom.xml", "jvm/hadoop/MiniCluster.java"],
    ),
    "kafka": (maven("kafka"), ["jvm/kafka/pom.xml"]),
    "postgres": ('micromamba create -q -y -p "$PWD/env" -c conda-forge postgresql=18', []),
    "debezium": (
        maven("debezium") + ' && javac -proc:none -cp "lib/*" -d lib "$HERE"/jvm/debezium/*.java',
        ["jvm/debezium/pom.xml", "jvm/debezium/Capture.java"],
    ),
}


def install(name: str) -> None:
    command, inputs = RECIPES[name]
    recipe = command.encode() + b"".join((HERE / file).read_bytes() for file in inputs)
    pin, directory = hashlib.sha256(recipe).hexdigest(), CACHE / name
    stamp = directory / "installed"
    if stamp.exists() and stamp.read_text() == pin:
        return
    print(f"Installing {name} in {directory}", file=sys.stderr)
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    environment = os.environ | {"HERE": str(HERE)}
    if subprocess.call(command, shell=True, cwd=directory, env=environment, stdout=sys.stderr):
        sys.exit(f"installing {name} failed: {command}")
    stamp.write_text(pin)


def main(stores: list[str]) -> None:
    # The stand-in for GCS is a proxy in front of MinIO.
    names = {"python", *("minio" if store == "gcs" else store for store in stores or RECIPES)}
    if unknown := names - RECIPES.keys():
        sys.exit(f"there is no server called {unknown.pop()}")
    with ThreadPoolExecutor() as pool:
        list(pool.map(install, sorted(names)))


if __name__ == "__main__":
    main(sys.argv[1:])
