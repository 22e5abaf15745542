"""An S3 server on this machine that can force a race, and the settings that keep Spark to it."""

import logging
import os
import threading
from pathlib import Path

import boto3
import pyspark
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
logging.getLogger("werkzeug").setLevel(logging.ERROR)

BUCKET = "lake"


def spark_settings(address):
    hadoop = next(Path(pyspark.__path__[0], "jars").glob("hadoop-client-api-*")).stem.rpartition("-")[2]
    s3a = {
        "endpoint": address,
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "access.key": "key",
        "secret.key": "secret",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    settings = {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()}
    return settings | {"spark.jars.packages": f"org.apache.hadoop:hadoop-aws:{hadoop}"}


class Race:
    """Holds the first PUT of a key until a second one comes, so that both writers have found the key free."""

    def __init__(self):
        self.barrier = threading.Barrier(2, timeout=120)
        self.arrivals = 0
        self.statuses = []


class Server:
    def __init__(self):
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._lock = threading.Lock()
        self._races = {}
        self._http = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.address = f"http://127.0.0.1:{self._http.port}"
        self._client = boto3.client(
            "s3",
            endpoint_url=self.address,
            aws_access_key_id="key",
            aws_secret_access_key="secret",
            region_name="us-east-1",
        )

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, daemon=True).start()
        self._client.create_bucket(Bucket=BUCKET)
        return self

    def __exit__(self, *_):
        self._http.shutdown()

    def keys(self, prefix):
        return [
            found["Key"] for found in self._client.list_objects_v2(Bucket=BUCKET, Prefix=prefix).get("Contents", [])
        ]

    def race_for_next_commit(self, table):
        version = sum(key.endswith(".json") for key in self.keys(f"{table}/_delta_log/"))
        race = self._races[f"/{BUCKET}/{table}/_delta_log/{version:020}.json"] = Race()
        return race

    def _serve(self, request, respond):
        race = self._races.get(request["PATH_INFO"]) if request["REQUEST_METHOD"] == "PUT" else None
        if race is None:
            return self._moto(request, respond)

        def record(status, *rest):
            race.statuses.append(int(status[:3]))
            return respond(status, *rest)

        with self._lock:
            race.arrivals += 1
            waits = race.arrivals <= 2
        if waits:
            race.barrier.wait()
        # S3 tests a condition and writes in one step, and moto in two.
        with self._lock:
            return self._moto(request, record)
