"""Rounds in lock-step: each problem's loop runs on a thread, and their requests are answered together."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, NamedTuple

from widemargin.runtime.device import Device
from widemargin.runtime.interrupts import Cancelled, cancelled_when


class _Request(NamedTuple):
    step: int
    method: Callable[[Any], list[Any]]
    argument: Any
    answer: Future[Any]


class LockStep:
    """The device works when all the members wait, so what it is asked doesn't depend on their timing."""

    def __init__(self, device: Device, members: int, threads: int) -> None:
        self._device, self._members = device, members
        self._present = set(range(members))
        self._waiting: dict[int, _Request] = {}
        self._errors: list[BaseException] = []
        self._lock, self._cores = threading.Lock(), threading.Semaphore(threads)

    def run(self, work: Callable[[int], None]) -> None:
        """Call it with each member's number. As in `parallel_map`, the first error ends them all.

        The process's pool can't serve, since it doesn't promise a thread to each.
        """

        def member(number: int) -> None:
            try:
                with self._cores, cancelled_when(lambda: self._errors):
                    work(number)
                    self.leave(number)
            except BaseException as error:
                self._fail(error)

        started = []
        try:
            for number in range(self._members):
                thread = threading.Thread(target=copy_context().run, args=(member, number), name="widemargin")
                thread.start()
                started.append(thread)
            for thread in started:
                thread.join()
        except BaseException as interruption:
            self._fail(interruption)
            for thread in started:
                thread.join()
        if self._errors:
            raise self._errors[0]

    def ask(self, number: int, step: int, method: Callable[[Any], list[Any]], argument: Any) -> Any:
        """`method` gets the arguments of all who are at this step, and gives an answer for each."""
        request = _Request(step, method, argument, Future())
        self._cores.release()
        try:
            with self._lock:
                if self._errors:
                    raise Cancelled
                self._waiting[number] = request
                self._answer()
            return request.answer.result()
        finally:
            self._cores.acquire()

    def leave(self, number: int) -> None:
        """The others no longer wait for this member."""
        with self._lock:
            self._present.discard(number)
            self._answer()

    def _answer(self) -> None:
        """The earliest step goes first, so that members who fell behind catch up."""
        if not self._waiting or len(self._waiting) < len(self._present) or self._errors:
            return
        step = min(request.step for request in self._waiting.values())
        due = {number: request for number, request in sorted(self._waiting.items()) if request.step == step}
        with self._device.active():
            answers = due[min(due)].method([request.argument for request in due.values()])
        for number, answer in zip(due, answers, strict=True):
            self._waiting.pop(number).answer.set_result(answer)

    def _fail(self, error: BaseException) -> None:
        self._errors.append(error)
        with self._lock:
            while self._waiting:
                self._waiting.popitem()[1].answer.set_exception(Cancelled())
