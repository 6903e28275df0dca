"""The plain way to count steps in Faust: one JSON event a message, and in-memory tables with their changelogs.

python -m benchmarks.faust_peer HOST:PORT NAME COUNT

It prints "ready" after a first event, and its CPU seconds for the next COUNT.
"""

import asyncio
import os
import sys
import time

import faust
from faust.contrib.asgi import faust_app_running


async def run(address, name, count):
    app = faust.App(name, broker=f"kafka://{address}", topic_partitions=8, web_enabled=False, store="memory://")
    pairs, last_pages, done = app.Table("pairs", default=int), {}, asyncio.Event()

    @app.agent(app.topic(name, value_serializer="json"))
    async def count_pairs(events):
        async for seen, event in events.enumerate():
            if last := last_pages.get(event["user"]):
                pairs[f"{last} {event['page']}"] += 1
            last_pages[event["user"]] = event["page"]
            if seen == 0:
                print("ready", flush=True)
                started = time.process_time()
            elif seen == count:
                await app.producer.flush()
                print(time.process_time() - started, flush=True)
                done.set()

    async with faust_app_running(app):
        await done.wait()
        os._exit(0)


if __name__ == "__main__":
    import uvloop

    uvloop.run(run(sys.argv[1], sys.argv[2], int(sys.argv[3])))
