"""What a run costs beyond its seconds: shuffle, and the driver's memory."""

import re
import resource
import tempfile
from dataclasses import dataclass
from pathlib import Path

import sparkcube

MB = 2**20


@dataclass(frozen=True)
class Cost:
    shuffled: int
    heap_mb: int
    """The most that any collection left, which includes garbage that it did not reach."""
    python_mb: float
    """The peak so far in this process."""

    def __str__(self):
        return f"shuffle {self.shuffled / MB:.1f} MB, heap {self.heap_mb} MB, Python {self.python_mb:.0f} MB"


class Meter:
    """Starts the session that is measured. In local mode the one heap is the driver's and the executor's."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "gc.log"
        options = f"-Xlog:gc:file={self._log}::filecount=0"
        self.spark = sparkcube.local_spark({"spark.master": "local[2]", "spark.driver.extraJavaOptions": options})

    def measure(self, action):
        """The action's result, and its cost."""
        self.spark._jvm.System.gc()
        start, before = len(self._log.read_text()), self._shuffled()
        result = action()
        heap = max(map(int, re.findall(r"Pause (?:Young|Full).*->(\d+)M", self._log.read_text()[start:])), default=0)
        python_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return result, Cost(self._shuffled() - before, heap, python_mb)

    def _shuffled(self):
        context = self.spark._jsc.sc()
        context.listenerBus().waitUntilEmpty()
        return context.statusStore().executorList(True).head().totalShuffleWrite()
