import os
import subprocess
import sys
from pathlib import Path

import pytest

# These JVMs live for a minute or two, which is too short for the optimising compiler to pay.
os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"


@pytest.fixture(scope="session")
def more_settings():
    return {"spark.jars.packages": "org.postgresql:postgresql:42.7.15"}


@pytest.fixture
def run(tmp_path):
    """Runs a program of this environment in the test's folder, and checks its exit code."""

    def run_(program, *arguments, code=0, **options):
        command = [Path(sys.executable).parent / program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **({"cwd": tmp_path} | options))
        assert done.returncode == code, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    return run_
