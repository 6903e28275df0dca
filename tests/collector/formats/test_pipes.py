import os
import sys
import threading
from contextlib import closing

import pytest

from foretrail_collector.sources import is_silent, open_source

LINE = b'192.0.2.1 - - [14/Nov/2023:22:13:20 +0000] "GET /a HTTP/1.1" 200 5 "-" "Firefox/128.0"\n'


@pytest.fixture
def pipe(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield writer


def test_an_open_pipe_gives_lines_as_they_come(pipe, raw):
    assert is_silent("-")
    pipe.write(b"starting\n")
    with closing(open_source("-")) as source:
        log = raw().drain(source, to_end=False)
        source.refuse_if_unreadable()
        pipe.write(LINE + LINE[:-5])
        assert (len(log.drain(source, to_end=False).rows), source.can_grow) == (1, True)
        pipe.write(LINE[-5:-1])
        pipe.close()
        assert log.drain(source).column("user_agent") == ["Firefox/128.0"] * 2
        assert not source.can_grow


def test_a_pause_is_not_the_end(pipe, raw):
    pipe.write(b"time,user,page\n1,u,/a\n2,u,/")
    (rest := threading.Timer(0.8, lambda: (pipe.write(b"b\n"), pipe.close()))).start()
    with closing(open_source("-")) as source:
        assert raw().drain(source).column("page") == ["/a", "/b"]
    rest.join()
