"""A progress bar for work that can take hours, so that it also shows in a log file."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(*arguments: Any, **options: Any) -> tqdm:
    pause = 0.5 if sys.stderr.isatty() else 15  # a log file gets a line each time
    return tqdm(*arguments, mininterval=pause, delay=1, **options)
