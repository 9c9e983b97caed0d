"""The program inside a sandbox: it runs commands and opens files for the runner.

It stands alone, on the standard library of any python3 from 3.8 on. A message in either direction
is a line of JSON and then as many bytes as its `sizes` add up to. When the runner's end of the
pipe closes, for whatever reason, the helper ends every process that it started.
"""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import stat
import subprocess
import sys
import threading
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable, Sequence
    from typing import IO, Any

    Answer = tuple[dict[str, Any], Sequence[bytes | bytearray]]

CHUNK = 1 << 16
# After the shell exits: time for `> >(tee log)` to finish, without waiting for `server &`.
GRACE_SECONDS = 0.1
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
KEYCTL_JOIN_SESSION_KEYRING = 1
KEYCTL_CALLS = {"x86_64": 250, "aarch64": 219, "riscv64": 219, "ppc64le": 271, "s390x": 280}


def in_background(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def kill_group(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def group_is_alive(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def feed(pipe: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(OSError), pipe:
        pipe.write(data)


def discard(pipe: IO[bytes]) -> None:
    """Keep reading, so that a background process never blocks on its output or dies of it."""
    with pipe:
        while os.read(pipe.fileno(), CHUNK):
            pass


def pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(CHUNK):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(1)


class Processes:
    """Starts processes, reaps them and their orphans, and ends them all."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[int, tuple[subprocess.Popen[bytes], int]] = {}
        self._starts = 0
        self.groups: set[int] = set()
        if sys.platform == "linux":
            import ctypes

            prctl = ctypes.CDLL(None).prctl
            # Daemons that leave their process group then become our children, not init's.
            prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            # Commands can then neither trace us nor open our pipes through /proc.
            prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
            if os.getpid() == 1 and (keyctl := KEYCTL_CALLS.get(os.uname().machine)):
                # No namespace covers the session's keyring, which can hold Kerberos tickets.
                ctypes.CDLL(None).syscall(keyctl, KEYCTL_JOIN_SESSION_KEYRING, None)
        in_background(self._reap)

    def start(self, argv: list[str], **options: Any) -> tuple[subprocess.Popen[bytes], int]:
        """The process, and a descriptor that becomes readable when it has exited."""
        with self._changed:
            process = subprocess.Popen(argv, start_new_session=True, **options)
            exited, announce = os.pipe()
            self._waiting[process.pid] = process, announce
            self.groups.add(process.pid)
            self._starts += 1
            self._changed.notify()
        return process, exited

    def _reap(self) -> None:
        while True:
            starts = self._starts
            try:
                pid, status = os.wait()
            except ChildProcessError:
                with self._changed:
                    if starts == self._starts:
                        self._changed.wait()
                continue
            with self._changed:
                if pid in self._waiting:
                    process, announce = self._waiting.pop(pid)
                    killed = os.WIFSIGNALED(status)
                    code = 128 + os.WTERMSIG(status) if killed else os.WEXITSTATUS(status)
                    process.returncode = code
                    os.close(announce)

    def children(self) -> list[int]:
        """Where there is a /proc, this includes the orphans that were handed to us."""
        found = []
        with contextlib.suppress(OSError):
            for name in filter(str.isdigit, os.listdir("/proc")):
                with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat") as file:
                    state, parent = file.read().rpartition(")")[2].split()[:2]
                    if int(parent) == os.getpid() and state != "Z":
                        found.append(int(name))
        return found

    def end_all(self) -> None:
        self._changed.acquire()  # Never released: nothing may start from here on.
        for group in self.groups.copy():
            kill_group(group)
        deadline = time.monotonic() + 2
        while (children := self.children()) and time.monotonic() < deadline:
            for pid in children:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.002)


class Helper:
    """Serves the runner's requests inside the sandbox."""

    def __init__(self) -> None:
        self._processes = Processes()
        self._running: dict[int, int] = {}
        self._abandoned: set[int] = set()
        self._sending = threading.Lock()

    def serve(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Which process 1 ignores.
        try:
            while line := sys.stdin.buffer.readline():
                request = json.loads(line)
                data = sys.stdin.buffer.read(sum(request.pop("sizes")))
                if request["operation"] == "forward":  # The next command may need the port.
                    self._answer(request, data)
                else:
                    in_background(self._answer, request, data)
        finally:
            self._processes.end_all()
            os._exit(0)

    def _answer(self, request: dict[str, Any], data: bytes) -> None:
        try:
            fields, parts = getattr(self, request["operation"])(request, data)
        except OSError as error:
            fields, parts = {"errno": error.errno or 0, "error": error.strerror or str(error)}, ()
        except Exception as error:
            fields, parts = {"errno": 0, "error": str(error)}, ()
        with contextlib.suppress(OSError):
            self._send({"id": request["id"], **fields}, parts)

    def _send(self, fields: dict[str, Any], parts: Sequence[bytes | bytearray]) -> None:
        header = json.dumps({**fields, "sizes": [len(part) for part in parts]})
        with self._sending:
            for part in (header.encode() + b"\n", *parts):
                sys.stdout.buffer.write(part)
            sys.stdout.buffer.flush()

    def run(self, request: dict[str, Any], stdin: bytes) -> Answer:
        if not os.path.isdir(request["cwd"]):
            raise ValueError(f"there is no folder {request['cwd']}")
        try:
            process, exited = self._processes.start(
                request["argv"],
                cwd=request["cwd"],
                env=request["env"],
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if request["merge"] else subprocess.PIPE,
            )
        except (FileNotFoundError, PermissionError) as error:
            code = 127 if isinstance(error, FileNotFoundError) else 126  # As a shell answers.
            complaint = f"{request['argv'][0]}: {error.strerror}\n".encode(errors="replace")
            parts = (complaint, b"") if request["merge"] else (b"", complaint)
            return {"exit_code": code, "stopped": None, "left_running": False}, parts
        self._running[request["id"]] = process.pid
        if request["id"] in self._abandoned:
            kill_group(process.pid)
        if stdin:
            in_background(feed, process.stdin, stdin)
        try:
            stopped, output = self._collect(process, exited, request["timeout"], request["limit"])
        finally:
            del self._running[request["id"]]
            os.close(exited)
        left_running = not stopped and group_is_alive(process.pid)
        if not left_running:
            self._processes.groups.discard(process.pid)
        fields = {"exit_code": process.returncode, "stopped": stopped, "left_running": left_running}
        return fields, output

    def _collect(
        self, process: subprocess.Popen[bytes], exited: int, timeout: float, limit: int
    ) -> tuple[str | None, tuple[bytearray, bytearray]]:
        """Read the output until the process ends. Also gives the reason, if we stopped it."""
        output = bytearray(), bytearray()
        stopped = None
        deadline = time.monotonic() + timeout
        with selectors.DefaultSelector() as selector:
            selector.register(exited, selectors.EVENT_READ)
            for pipe, collected in (process.stdout, output[0]), (process.stderr, output[1]):
                if pipe:
                    selector.register(pipe, selectors.EVENT_READ, (pipe, collected))
            while selector.get_map():
                running = exited in selector.get_map()
                remaining = deadline - time.monotonic()
                for key, _ in selector.select(min(max(remaining, 0), 3600)):
                    if key.data is None:
                        selector.unregister(exited)
                        deadline = time.monotonic() + GRACE_SECONDS
                    elif chunk := os.read(key.fd, CHUNK):
                        key.data[1].extend(chunk)
                    else:
                        selector.unregister(key.fd)
                        key.data[0].close()
                overflowed = len(output[0]) + len(output[1]) > limit
                if not stopped and (overflowed or (running and remaining <= 0)):
                    stopped = "overflow" if overflowed else "timeout"
                    kill_group(process.pid)
                    deadline = time.monotonic() + 1
                elif overflowed or (remaining <= 0 and (stopped or not running)):
                    break
            for key in selector.get_map().values():
                if key.data:
                    in_background(discard, key.data[0])
        if process.returncode is None:
            process.returncode = 128 + signal.SIGKILL
        return stopped, output

    def describe(self, request: dict[str, Any], data: bytes) -> Answer:
        import shutil

        return {"env": dict(os.environ), "shell": shutil.which("bash") or "sh"}, ()

    def idle(self, request: dict[str, Any], data: bytes) -> Answer:
        return {"idle": set(self._processes.children()) <= set(self._running.values())}, ()

    def abandon(self, request: dict[str, Any], data: bytes) -> Answer:
        self._abandoned.add(request["target"])
        if group := self._running.get(request["target"]):
            kill_group(group)
        return {}, ()

    def read(self, request: dict[str, Any], data: bytes) -> Answer:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        with open(request["path"], "rb", opener=open_without_waiting) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise ValueError("Not a regular file")
            file.seek(request["offset"])
            return {}, (file.read(request["size"]),)

    def write(self, request: dict[str, Any], data: bytes) -> Answer:
        """Beside the file and then over it, so that a full disk leaves the old one whole."""
        os.makedirs(os.path.dirname(request["path"]), exist_ok=True)
        path = os.path.realpath(request["path"])
        mode = None
        with contextlib.suppress(FileNotFoundError), open(path, "r+b", opener=open_without_waiting):
            mode = os.stat(path).st_mode
        if mode is not None and not stat.S_ISREG(mode):
            raise ValueError("Not a regular file")
        draft = os.path.join(os.path.dirname(path), f".flue-{os.urandom(6).hex()}")
        try:
            with open(draft, "xb") as file:
                file.write(data)
            if mode is not None:
                os.chmod(draft, stat.S_IMODE(mode))
            os.replace(draft, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
        return {}, ()

    def forward(self, request: dict[str, Any], data: bytes) -> Answer:
        import socket

        def connect(client: socket.socket) -> None:
            with client, socket.socket(socket.AF_UNIX) as server, contextlib.suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                server.connect(request["path"])
                in_background(pump, client, server)
                pump(server, client)

        def accept() -> None:
            while True:
                in_background(connect, listener.accept()[0])

        listener = socket.create_server(("127.0.0.1", request["port"]))
        in_background(accept)
        return {"port": listener.getsockname()[1]}, ()


def open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK, 0o666)


if __name__ == "__main__":
    Helper().serve()
