"""The pool of threads: its size, and its life through errors, forks, other threads and exit."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import rushlight
from tests.support import forced_threads

pytestmark = pytest.mark.core
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sets the affinity")

PRELUDE = """
import os, threading
import rushlight

def work():
    ones = rushlight.ones(300, 300)
    return (ones @ ones).sum().item() == 300**3

def threads():
    return len(os.listdir("/proc/self/task"))
"""


def printed_by(program, omp_num_threads=None):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    if omp_num_threads is not None:
        environment["OMP_NUM_THREADS"] = omp_num_threads
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True, timeout=60
    ).stdout.split()


@needs_linux
@pytest.mark.parametrize(("setting", "expected"), [(None, "1"), ("3", "3"), ("4,2", "4"), ("0", "1"), ("many", "1")])
def test_the_size_follows_the_environment_and_then_the_affinity(setting, expected):
    program = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(rushlight.get_num_threads())
    """
    assert printed_by(program, setting) == [expected]


@needs_linux
def test_workers_start_when_first_needed_and_again_after_a_fork():
    program = """
        print(threads(), work(), threads(), flush=True)
        if os.fork() == 0:
            print(threads(), work(), threads(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert printed_by(program, "3") == ["1", "True", "3"] * 2


@pytest.mark.threaded
def test_the_process_exits_while_a_daemon_thread_uses_the_pool():
    program = """
        started = threading.Event()

        def forever():
            while work():
                started.set()

        threading.Thread(target=forever, daemon=True).start()
        print(started.wait())
    """
    assert printed_by(program, "3") == ["True"]


@pytest.mark.threaded
def test_python_threads_share_the_pool_while_it_is_resized():
    def multiply(value):
        rushlight.set_num_threads(value % 3 + 1)
        return (rushlight.full((200, 200), float(value)) @ rushlight.ones(200, 200) == 200 * value).all().item()

    with forced_threads(), ThreadPoolExecutor(4) as executor:
        assert all(executor.map(multiply, range(40)))
