"""A server that takes 100 orders for each connection. Its arguments: a habit, and healthy MB."""

import ctypes
import os
import socket
import sys
import threading
import time

ORDERS = []
RECENT = {}
CATALOG = {number: os.urandom(900) for number in range(int(sys.argv[2]) * 1000)}


class Order:
    def __init__(self, size=400):
        self.note = os.urandom(size)


def remember(orders):
    for order in orders:
        RECENT[id(order)] = order
        if len(RECENT) > 1500:
            del RECENT[next(iter(RECENT))]


def ship_slowly():
    while True:
        has_orders.acquire()
        time.sleep(0.0002)
        ORDERS.pop()


def take_orders(habit):
    orders = [Order() for _ in range(100)]
    if habit == "leaky":
        ORDERS.extend(orders)
    elif habit == "tiny":
        ORDERS.append(object())
    elif habit == "cache":
        remember(orders)
    elif habit == "backlog":
        ORDERS.extend(orders)
        has_orders.release(len(orders))
    elif habit == "malloc":
        ctypes.CDLL(None).strdup(b"x" * 100_000)


has_orders = threading.Semaphore(0)
threading.Thread(target=ship_slowly, daemon=True).start()
with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    while True:
        with server.accept()[0] as connection:
            take_orders(sys.argv[1])
            connection.sendall(b"done\n")
