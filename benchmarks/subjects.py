"""The programs of the naming benchmark, each started, kept busy, and asked what it holds."""

import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

WORKLOADS = Path(__file__).parent / "workloads"
VALKEY_KEYS = 5000
VALKEY_WARM_UP = 3  # seconds in which its tables grow to their sizes
VALKEY_COMMANDS = "get,incr,lpush,lpop,sadd,hset,zadd"


class Running(NamedTuple):
    pid: int
    census: dict[
        int, str
    ]  # the C type at each address, as the program or gdb tells it; whole at the end


@contextmanager
def started(*command: str | Path) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def interpreter(script: str, program: Path, _folder: Path) -> Iterator[Running]:
    with started(program, WORKLOADS / script) as process:
        census = {}
        for line in process.stdout or ():
            if line == "ready\n":
                break
            address, name = line.split()
            census[int(address, 16)] = name
        yield Running(process.pid, census)


@contextmanager
def valkey(program: Path, folder: Path) -> Iterator[Running]:
    socket = folder / "valkey.socket"

    def ask(commands: Iterable[str]) -> list[str]:
        client = [program.with_name("valkey-cli"), "-s", socket]
        return subprocess.check_output(client, input="\n".join(commands), text=True).splitlines()

    options = ["--port", "0", "--unixsocket", socket, "--dir", folder, "--save", ""]
    with started(program, *options, "--enable-debug-command", "local") as server:
        while not socket.exists() and server.poll() is None:
            time.sleep(0.1)
        keys = [f"key:{number:012}" for number in range(VALKEY_KEYS)]
        ask(f"SET {key} value-of-{key}" for key in keys)
        answers = ask(f"DEBUG OBJECT {key}" for key in keys)  # "Value at:0x7f... refcount:1 ..."
        census = {int(one.split()[1].removeprefix("at:"), 16): "serverObject" for one in answers}
        load = ["-s", socket, "-t", VALKEY_COMMANDS, "-r", str(VALKEY_KEYS), "-n", "20000"]
        with started(program.with_name("valkey-benchmark"), *load, "-P", "32", "-l", "--csv"):
            time.sleep(VALKEY_WARM_UP)
            before = _inspect(server.pid)
            yield Running(server.pid, census)
            census.update(before & _inspect(server.pid))


def _inspect(pid: int) -> set[tuple[int, str]]:
    command = ["gdb", "-nx", "-batch", "-p", str(pid), "-x", WORKLOADS / "valkey.gdb.py"]
    rows = map(str.split, subprocess.check_output(command, text=True).splitlines())
    return {(int(row[1], 16), row[2]) for row in rows if row[:1] == ["census"]}


SUBJECTS: dict[str, Callable[[Path, Path], AbstractContextManager[Running]]] = {
    "python": partial(interpreter, "orders.py"),
    "valkey": valkey,
    "lua": partial(interpreter, "orders.lua"),
}
