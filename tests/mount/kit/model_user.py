"""A process that makes the model test's system calls.

Were the test to hold the descriptors itself, each daemon that it started would inherit and close
them, and a close waits for the tracker, which may be the daemon being started.
"""

import multiprocessing
import os
from pathlib import Path

DEADLINE = 90


def read_file(path):
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        return size, file.read()


def touch(path):
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT))


def write_text(path, text):
    Path(path).write_text(text)


def serve(pipe, other_end):
    other_end.close()
    while True:
        try:
            function, arguments = pipe.recv()
        except EOFError:
            return
        try:
            pipe.send((0, function(*arguments)))
        except OSError as error:
            pipe.send((error.errno, None))


class User:
    def __init__(self):
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, self.pipe), daemon=True)
        self.process.start()
        theirs.close()

    def begin(self, function, *arguments):
        self.pipe.send((function, [str(a) if isinstance(a, Path) else a for a in arguments]))

    def finish(self):
        """Returns the errno, or 0, and the result."""
        assert self.pipe.poll(DEADLINE), "the call hangs"
        return self.pipe.recv()

    def call(self, function, *arguments):
        self.begin(function, *arguments)
        return self.finish()

    def expect(self, codes, function, *arguments):
        """Requires one of these errnos, 0 being success. The result is None after a failure."""
        code, value = self.call(function, *arguments)
        assert code in codes, (
            f"{function.__name__}{arguments!r:.200}: {os.strerror(code)}, "
            f"not {' or '.join(map(os.strerror, codes))}"
        )
        return value

    def do(self, function, *arguments):
        return self.expect([0], function, *arguments)

    def close(self):
        self.process.kill()
        self.process.join(DEADLINE)
        self.pipe.close()
