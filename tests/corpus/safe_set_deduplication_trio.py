"""The URL is claimed with the check."""

import trio

seen = set()
fetched = []


async def crawl(url):
    if url in seen:
        return
    seen.add(url)
    await trio.sleep(0)
    fetched.append(url)


async def main():
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(crawl, "/")
    print("SYMPTOM" if len(fetched) != 1 else "CLEAN")


trio.run(main)
