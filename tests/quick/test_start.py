"""Starting up, and failing to."""

import importlib
import json
import os
import subprocess
import sys

import pytest

from sparkcube.operations.watch import Trigger


def sparkcube(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "sparkcube", *arguments], capture_output=True, text=True, env=os.environ | environment
    )


def test_help_imports_nothing_heavy():
    imported = sparkcube("--help", PYTHONPROFILEIMPORTTIME="1")

    assert "demo" in imported.stdout
    assert [name for name in ("pyspark", "duckdb", "pyarrow", "pydantic", "sqlglot") if name in imported.stderr] == []


def test_every_public_name_can_be_imported():
    package = importlib.import_module("sparkcube")

    assert {"Plan", "Reader", "Run"} <= {getattr(package, name).__name__ for name in package.__all__}


def test_a_missing_java_gets_one_line_with_the_fix(tmp_path):
    failed = sparkcube("demo", str(tmp_path), JAVA_HOME=str(tmp_path))

    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "Install Java 17" in failed.stderr


@pytest.mark.parametrize("command", [["validate"], ["process"], ["query", "revenue"]])
def test_a_missing_model_is_a_wrong_call_before_any_jvm(tmp_path, command):
    failed = sparkcube(command[0], str(tmp_path / "no.yml"), *command[1:], "--json", JAVA_HOME=str(tmp_path))

    assert failed.returncode == 2
    assert "No such file" in json.loads(failed.stdout)["problems"][0]["message"]


def test_the_schema_knows_the_short_forms():
    schema = json.loads(sparkcube("schema").stdout)

    assert {"type": "string"} in schema["$defs"]["GroupSpec"]["properties"]["measures"]["additionalProperties"]["anyOf"]


def test_watch_waits_for_quiet_but_not_for_ever():
    trigger = Trigger(quiet=10, longest=25, seen=0)

    assert [trigger.due(seen, now) for now, seen in ((0, 0), (5, 1), (14, 1), (15, 1), (99, 1))] == [
        False,
        False,
        False,
        True,
        False,
    ]
    assert [trigger.due(now, now) for now in (100, 109, 118, 127, 128)] == [False, False, False, True, False]
