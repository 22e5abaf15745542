"""spark-submit jobs/process.py MODEL [MODEL...]: brings cubes up to date, and fails if any of them does."""

import argparse
import sys

from pyspark.sql import SparkSession

import sparkcube

parser = argparse.ArgumentParser(prog="process.py", description="Bring cubes up to date.")
parser.add_argument("models", nargs="+", metavar="MODEL", help="A model's YAML file.")
parser.add_argument("--batch-size", type=int, metavar="N", help="Partitions in each commit.")
parser.add_argument("--var", action="append", default=[], metavar="NAME=VALUE", help="Fills ${NAME} in locations.")
arguments = parser.parse_args()
if any("=" not in pair for pair in arguments.var):
    parser.error("--var takes NAME=VALUE.")
variables = dict(pair.split("=", 1) for pair in arguments.var)

spark = SparkSession.builder.getOrCreate()
cubes = [sparkcube.Cube.load(model, spark, variables=variables) for model in arguments.models]
runs = sparkcube.process_all(cubes, batch_size=arguments.batch_size)
print(*runs, sep="\n")
# A plain return on success, as Databricks takes any SystemExit for a failure.
if failed := [run.cube for run in runs if not run.ok]:
    sys.exit(f"Processing failed for {', '.join(failed)}.")
