"""A stopwatch for work on one thread, which other programs on the machine disturb less."""

import time
import timeit
from collections.abc import Callable


def processor_seconds(work: Callable[[], object], repeats: int) -> float:
    """The shortest of several runs. Garbage collection stays on, as it is for users."""
    return min(timeit.repeat(work, "gc.enable()", time.process_time, repeats, number=1))
