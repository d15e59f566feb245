"""Stands where botocore would send a request, so its own retries run too. It can fail or hold any call."""

import io
import threading
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

from botocore.awsrequest import AWSResponse
from botocore.exceptions import ConnectionClosedError
from urllib3 import HTTPResponse

from support.memory_aws import Reply, error_reply


class Killed(BaseException):
    """The process is gone. Whatever it still tries to do has no effect."""


class Call(NamedTuple):
    service: str
    operation: str
    url: str
    act: Callable[[], Reply]

    def matches(self, what):
        """`what` is an operation, a part of the URL, or both: `PutObject records/`."""
        return all(word == self.operation or word in self.url for word in what.split())

    @property
    def only_reads(self):
        return self.operation.startswith(("Describe", "Get", "Head", "List"))

    def error(self, status, code):
        return error_reply(self.service, status, code)


class Clock:
    """Sleeping takes no time. `timers` are called whenever time has passed."""

    def __init__(self):
        self.now = 0.0
        self.timers = []
        self._is_ticking = False

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 100_000, "It waits for ever."
        if not self._is_ticking:
            self._is_ticking = True
            try:
                for timer in list(self.timers):
                    timer()
            finally:
                self._is_ticking = False


class Wire:
    def __init__(self, aws):
        self.aws = aws
        self.clock = Clock()
        self.calls = []
        self.rule = None
        """Given each call and its number, it returns the reply or raises. None lets the call through."""
        self._lock = threading.Lock()

    def send(self, event_name, request, **_):
        _, service, operation = event_name.split(".")
        call = Call(service, operation, request.url, lambda: self._answer(service, operation, request))
        with self._lock:
            number = len(self.calls)
            self.calls.append(call)
        reply = (self.rule and self.rule(call, number)) or call.act()
        headers = {"Content-Length": str(len(reply.body)), **reply.headers}
        body = b"" if operation == "HeadObject" else reply.body
        raw = HTTPResponse(io.BytesIO(body), headers, preload_content=False, request_method=request.method)
        return AWSResponse(request.url, reply.status, headers, raw)

    def _answer(self, service, operation, request):
        # A command's threads may list and write at the same time.
        with self._lock:
            return self.aws.answer(service, operation, request)

    @contextmanager
    def aside(self):
        """For what someone else does meanwhile: its calls are neither failed nor counted."""
        rule, calls, self.rule, self.calls = self.rule, self.calls, None, []
        try:
            yield
        finally:
            self.rule, self.calls = rule, calls

    def inject(self, what, fault, *, skip=0, times=1):
        """`what` is a call's number, or as for `Call.matches`."""
        earlier, seen = self.rule, []

        def rule(call, number):
            if number == what if isinstance(what, int) else call.matches(what):
                seen.append(call)
                if skip < len(seen) <= skip + times:
                    return fault(self, call)
            return earlier and earlier(call, number)

        self.rule = rule

    def hold(self, what, meanwhile, *, reply_only=False):
        """Runs `meanwhile` while a call, or only its reply, is on its way. Returns a list for the result."""
        results = []

        def held(wire, call):
            reply = call.act() if reply_only else None
            with self.aside():
                results.append(meanwhile())
            return reply

        self.inject(what, held)
        return results


def unavailable(wire, call):
    return call.error(503, "ServiceUnavailable")


def expired(wire, call):
    return call.error(400, "ExpiredToken")


def expired_for_good(wire, call):
    wire.rule = lambda later, _: expired(wire, later)
    return expired(wire, call)


def denied(wire, call):
    return call.error(403, "AccessDenied")


def reply_lost(wire, call):
    call.act()
    raise ConnectionClosedError(endpoint_url=call.url)


def reply_cut(wire, call):
    """botocore reads every other body itself, and takes a cut one for lost."""
    if call.operation != "GetObject":
        reply_lost(wire, call)
    status, body, headers = call.act()
    if status != 200:
        reply_lost(wire, call)
    return Reply(status, body[: len(body) // 2], {**headers, "Content-Length": str(len(body))})


def outage(seconds, of="", *, after_acting=False):
    """From the failed call on, all that match `of` fail for so long."""

    def begin(wire, call):
        end = wire.clock.now + seconds
        wire.rule = lambda later, _: wire.clock.now < end and later.matches(of) and unavailable(wire, later)
        return reply_lost(wire, call) if after_acting else unavailable(wire, call)

    return begin


def interrupted(wire, call):
    call.act()
    raise KeyboardInterrupt


def killed(wire, call):
    """After the call has arrived. To be killed before one is to be killed after the one ahead of it."""

    def gone(call, number):
        raise Killed

    call.act()
    wire.rule = gone
    raise Killed
