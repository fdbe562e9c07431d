"""Buy tickets from several clients at once: python load.py PORT [SECONDS]."""

import http.client
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

CLIENTS = 8


def ask(port, method, path):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"{method} {path}: status {response.status}")
        return response.read()


def buy_until(port, deadline):
    bought = 0
    while time.monotonic() < deadline:
        ask(port, "POST", "/tickets")
        bought += 1
    return bought


def run(port, seconds=3.0):
    before = int(ask(port, "GET", "/seats"))
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(buy_until, port, deadline) for _ in range(CLIENTS)]
    bought = sum(client.result() for client in clients)
    taken = before - int(ask(port, "GET", "/seats"))
    print(f"bought {bought} tickets, and the shop counted {taken}", flush=True)


if __name__ == "__main__":
    run(int(sys.argv[1]), *map(float, sys.argv[2:3]))
