"""What test_s3.py has a Spark driver do. Each driver is a process of its own, and so has its own JVM."""

from pyspark.sql import SparkSession

import sparkcube
from tests.conftest import SMALL_DATA
from tests.full.story import Place
from tests.shop import JAN, ORDER_COLUMNS, Shop, order


def start(settings):
    """Returns the JARs that Spark fetched."""
    spark = sparkcube.local_spark(SMALL_DATA | {"spark.driver.memory": "2g"} | settings)
    return [jar.removeprefix("file:") for jar in spark.sparkContext.getConf().get("spark.jars").split(",")]


def _shop(folder, **model):
    shop = Shop(SparkSession.getActiveSession(), Place(f"s3a://lake/{folder}"))
    shop.model |= model
    return shop


def _pushed_shop(folder, **model):
    shop = _shop(folder, **model)
    shop.group["source"] = {"push": True}
    return shop


def sql(text):
    SparkSession.getActiveSession().sql(text).collect()


def insert(folder, amount):
    _shop(folder).insert(order(JAN, amount))


def plan(folder):
    return [step.action.value for step in _shop(folder).cube.plan().steps]


def process(folder, **model):
    """Returns the run's id, once the cube is found equal to plain SQL."""
    return _shop(folder, **model).process().id


def history(folder):
    return {run.id for run in _shop(folder).cube.history()}


def push(folder, batch_id, amount, **model):
    shop = _pushed_shop(folder, **model)
    shop.cube.push("orders", shop.frame(ORDER_COLUMNS, [order(JAN, amount)]), batch_id, process=False)


def pushed_revenue(folder, **model):
    shop = _pushed_shop(folder, **model)
    shop.cube.process()
    return shop.total()
