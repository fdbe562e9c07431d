from awaitsan.ordering.clocks import WIDEST, Clock


def finished(number):
    clock = Clock(number)
    clock.tick = number
    return clock


def test_a_clock_stays_narrow_and_still_follows_every_task_that_it_joined():
    parent, children = Clock(-1), [finished(number) for number in range(1, 5000)]
    for child in children:
        parent.absorb(child)
    assert len(parent.known) <= WIDEST
    assert all(parent.follows(child.moment()) for child in children)


def test_a_later_task_that_it_never_joined_is_unordered():
    parent = Clock(-1)
    for number in range(1, 500):
        parent.absorb(finished(number))
    assert not parent.follows(finished(500).moment())
