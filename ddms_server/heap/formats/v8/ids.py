"""In a Node with worker threads, an object's id also tells whose heap it is in.

It is V8's id plus `IDS_PER_THREAD` times the thread's number.
"""

IDS_PER_THREAD = 10**10  # V8's own have 32 bits, and a round number leaves them readable
