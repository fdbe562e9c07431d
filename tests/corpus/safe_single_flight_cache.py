"""Only the task that claimed a key loads it, and the others share its future."""

import asyncio

cache, loading, loads = {}, {}, []


async def get(key):
    if key in cache:
        return cache[key]
    if key in loading:
        return await loading[key]
    future = loading[key] = asyncio.get_running_loop().create_future()
    try:
        loads.append(key)
        cache[key] = value = await asyncio.sleep(0, key.upper())
        future.set_result(value)
        return value
    finally:
        del loading[key]


async def main():
    await asyncio.gather(*map(get, "abab"))
    print("SYMPTOM" if loads != ["a", "b"] else "CLEAN")


asyncio.run(main())
