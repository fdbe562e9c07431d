"""A value that waits in an object gets the same verdict, however many other objects were made of the same location."""

import random

import pytest

PRELUDE = """
import asyncio

class Shop:
    def __init__(self):
        self.rate = 1

class Order:
    def __init__(self, shop):
        self.rate = shop.rate

    async def send(self):
        rate = self.rate
        await asyncio.sleep(0)
        print(end="" if rate else "?")

async def watch_rate(shop):
    rate = shop.rate
    await asyncio.sleep(60)
    return rate

async def raise_rate(shop):
    shop.rate += 1

async def visit(shop):
    shop.rate += 1

async def rival(requests):
    while True:
        shop, done = await requests.get()
        await raise_rate(shop)
        done.set_result(None)

async def interfere(shop):
    done = asyncio.get_running_loop().create_future()
    requests.put_nowait((shop, done))
    await done

def crowd(shop, others):
    for _ in range({crowd}):
        others.append(Order(shop))

async def main():
    global requests
    requests = asyncio.Queue()
    helper = asyncio.create_task(rival(requests))
    for name, script in list(globals().items()):
        if name.startswith("script"):
            shop = Shop()
            # Nothing orders these two, so there is something to predict.
            await asyncio.gather(visit(shop), script(shop, []))
    helper.cancel()
"""
OPENINGS = ["pass", "await interfere(shop)", "shop.rate += 1", "watcher = asyncio.create_task(watch_rate(shop))"]
STEPS = [
    *["await interfere(shop)"] * 3,
    *["crowd(shop, others)"] * 2,
    "{order} = Order(shop); crowd(shop, others)",
    "await asyncio.sleep(0)",
    "await {order}.send()",
    "others.clear()",
    "shop.rate += 1",
    "shop.rate = 50",
    "print(end='' if shop.rate else '?')",
    "latest = shop.rate",
]
ACTS = [
    "shop.rate = {order}.rate + 1",
    "shop.rate = {order}.rate + shop.rate",
    "await interfere(shop); latest = shop.rate; await asyncio.sleep(0); shop.rate = {order}.rate + latest",
    "await interfere(shop); print(end='' if shop.rate else '?'); shop.rate = {order}.rate + 1",
    "if {order}.rate > 0: shop.rate -= 1",
    "rate = {order}.rate; crowd(shop, others); await interfere(shop); shop.rate = rate + 1",
]


def script(number, chance):
    steps = [
        "latest = 0",
        "crowd(shop, others)",
        *chance.choices(OPENINGS),
        "first = Order(shop)",
        "second = Order(shop)",
        "crowd(shop, others)",
    ]
    steps += [*chance.choices(STEPS, k=chance.randrange(8)), chance.choice(ACTS)]
    body = "".join(f"    {step.format(order=chance.choice(['first', 'second']))}\n" for step in steps)
    return f"async def script{number}(shop, others):\n{body}\n"


def verdicts(project, scripts, crowd, options):
    project.write("out.jsonl", "")
    project.watch(PRELUDE.format(crowd=crowd) + scripts + "asyncio.run(main())\n", *options)
    return {summary_of(finding) for finding in project.findings()}


def summary_of(finding):
    return (
        finding["then"]["function"],
        finding["kind"],
        finding["other"]["line"],
        (finding["suspended"] or {}).get("line"),
    )


@pytest.mark.parametrize("options", [(), ("--predict",)], ids=["observed", "predicted"])
@pytest.mark.parametrize("seed", [1, 2])
def test_other_objects_change_no_verdict(project, seed, options):
    chance, count = random.Random(seed), 150
    scripts = "".join(script(number, chance) for number in range(count))
    alone = verdicts(project, scripts, 0, options)
    assert count / 10 < len(alone) < count * 4 / 5  # there are racy scripts and safe ones
    assert verdicts(project, scripts, 150, options) == alone


RESET = """
async def reset(shop):
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    if shop.rate: shop.rate = 0

async def script(shop, others):
    crowd(shop, others); order = Order(shop); crowd(shop, others)
    loop = asyncio.get_running_loop()
    started = loop.create_future()
    loop.call_soon(lambda: started.set_result(loop.create_task(reset(shop))))
    task = await started
    {}
    if order.rate: print(end=""); shop.rate = 0
"""


@pytest.mark.parametrize("crowd", [0, 25])
@pytest.mark.parametrize(("wait", "count"), [("await task", 0), ("await asyncio.sleep(0.01)", 1)])
def test_a_stamp_that_was_set_aside_knows_whom_its_task_awaited(project, crowd, wait, count):
    assert len(verdicts(project, RESET.format(wait), crowd, ())) == count


def test_threads_that_thin_and_renew_the_same_stamps_come_to_an_end(project):
    source = """
        import asyncio, faulthandler, random, sys, threading, time

        class State:
            def __init__(self):
                self.value = self.other = self.total = 0

        class Copy:
            def __init__(self, state):
                self.value = state.value

        shared, rows, table = State(), [State() for _ in range(90)], dict.fromkeys(range(90), 1)

        def job(state):
            values = [row.value + table[key] for key, row in enumerate(rows)]
            state.other = values[0]; rows[3].value = values[1] % 5; table.update(iter([(1, 1)]))
            shared.total = [shared.total + values[0]][0] % 7
            return values

        async def work(state, own, chance):
            values = [row.value + table[key] for key, row in enumerate(rows)]
            copies = [Copy(state) for _ in rows]
            for index in range(3):
                await asyncio.sleep(0)
                state.other = values[index]; state.total = [state.total + values[0]][0] % 9
                own.value = copies[index].value
                print(end="" * state.other * state.total * own.value); table.update(iter([(2, 1)]))
            if chance.random() < 0.3:
                more = await asyncio.to_thread(job, state); state.value = more[0] % 3
            state.value = copies[-1].value; rows[chance.randrange(90)].value = values[0] % 4
            return values

        async def main(chance, end):
            while time.monotonic() < end:
                await asyncio.gather(*[work(chance.choice([shared, State()]), State(), chance) for _ in range(4)])
            print("done")

        faulthandler.dump_traceback_later(120, exit=True)
        sys.setswitchinterval(1e-6)
        end = time.monotonic() + 4
        threads = [threading.Thread(target=asyncio.run, args=[main(random.Random(seed), end)]) for seed in range(3)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        """
    assert project.watch(source).count("done") == 3
