"""A registration is removed only after a membership test and a comparison."""

import asyncio

sockets = {}


async def serve(user):
    socket = object()
    sockets[user] = socket
    await asyncio.sleep(0)
    if user in sockets and sockets[user] is socket:
        del sockets[user]


async def main():
    await asyncio.gather(serve("ann"), serve("ann"))
    print("SYMPTOM" if sockets else "CLEAN")


asyncio.run(main())
