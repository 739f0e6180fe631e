"""What the two Python drivers share. The protocol is described in driver_test.go."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

Json = dict[str, Any]
Headers = list[tuple[str, bytes]]

MORE_SETTINGS: Json = json.loads(os.environ.get("DRIVER_SETTINGS", "{}"))


def serve(operations: dict[str, Callable[[Json], Json | None]]) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        emit(operations[request["op"]](request) or {})


def emit(reply: Json) -> None:
    print(json.dumps(reply), flush=True)


def watch_input() -> threading.Thread:
    """Returns a thread that lives until standard input ends."""
    thread = threading.Thread(target=sys.stdin.read, daemon=True)
    thread.start()
    return thread


def encode(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def decode(data: bytes | None) -> str | None:
    return None if data is None else data.decode()


def headers_of(record: Json) -> Headers:
    return [(header["key"], header["value"].encode()) for header in record["headers"]]


def emit_assigned(partitions: Iterable[Any]) -> None:
    emit({"assigned": [each.partition for each in partitions]})


def emit_record(key: bytes | None, value: bytes | None, headers: Headers, **position: str | int) -> None:
    listed = [{"key": name, "value": decode(data)} for name, data in headers]
    emit({"record": {"key": decode(key), "value": decode(value), "headers": listed, **position}})
