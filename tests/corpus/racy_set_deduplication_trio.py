"""check-then-act: two tasks both find a URL unseen."""

import trio

seen = set()
fetched = []


async def crawl(url):
    if url in seen:  # first
        return
    await trio.sleep(0)
    fetched.append(url)
    seen.add(url)  # other, then


async def main():
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(crawl, "/")
    print("SYMPTOM" if len(fetched) != 1 else "CLEAN")


trio.run(main)
