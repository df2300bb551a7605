"""A logger polls a meter whose serial port is closed, and counts the failures.

The library raises the same exception object each time, so its traceback only gets longer.
"""

import collections
import sys

import serial

CALIBRATION = [(raw, raw * 0.0125 - 40) for raw in range(100_000)]
meter = serial.Serial()
recent_failures = collections.deque(maxlen=50)


def poll(register):
    request = f"READ {register}\r\n".encode()
    try:
        meter.write(request)
    except serial.SerialException as error:
        recent_failures.append(f"register {register}: {error}")


def batch(count):
    for register in range(count):
        poll(register)


batch(50)
print("ready", flush=True)
for _ in sys.stdin:
    batch(100)
    print("done", flush=True)
