"""The thread that retrains and refills the queue while the person labels."""

import threading
import time
import warnings
from collections.abc import Callable

from .._utils.messages import log

_SHORTEST_REST, _LONGEST_REST, _REST_PER_SECOND = 1.0, 5.0, 4


class Loop:
    """Runs `work` again after each `wake`. In between it rests, to leave the processor to the page."""

    def __init__(
        self, work: Callable[[], None], is_urgent: Callable[[], bool], report: Callable[[str | None], None]
    ) -> None:
        self._work, self._is_urgent, self._report = work, is_urgent, report
        self._wanted, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="fluoroforest-learner", daemon=True)

    def start(self) -> None:
        """Begin with one run."""
        # Warnings about half-finished models would point at this module, and land under some other notebook cell.
        warnings.filterwarnings("ignore", category=UserWarning, module="threading")
        self._wanted.set()
        self._thread.start()

    def wake(self) -> None:
        """Ask for another run."""
        self._wanted.set()

    def stop(self) -> None:
        """End after the present run, and wait for that."""
        self._stopped.set()
        self._wanted.set()
        self._thread.join()

    def _run(self) -> None:
        while self._wanted.wait() and not self._stopped.is_set():
            self._wanted.clear()
            start, problem = time.monotonic(), None
            try:
                self._work()
            except Exception as error:  # labelling goes on without a model, and the page says why
                log.debug("The viewer could not retrain.", exc_info=True)
                problem = str(error) or type(error).__name__
            self._report(problem)
            end = time.monotonic()
            rested = end + min(_LONGEST_REST, max(_SHORTEST_REST, _REST_PER_SECOND * (end - start)))
            while time.monotonic() < rested and not self._stopped.wait(0.05):
                if self._wanted.is_set() and self._is_urgent():
                    break
