"""Works out what one round of a loop knows of its item, where the loop walks a copy of the container."""

from awaitsan import plan
from awaitsan.rules.case import Flow
from awaitsan.watching.influence import Influences, influence_at
from awaitsan.watching.records import Access, Stamp
from awaitsan.watching.sites import Source


def with_its_round(flow: Flow, stamp: Stamp, then: Access, influences: Influences, written_at: int) -> Flow:
    source = stamp.source
    holder = influence_at(source, stamp.frame, influences)
    for items, values, first, last in source.function.plan.walks:
        if holder is not None and items & source.bit and first <= holder.line <= last:
            later = [(look, frame) for look, (frame, tick) in (stamp.rereads or {}).items() if tick > written_at]
            looks = [(look, frame) for look, frame in later if not _asks_for_the_key(look)]
            return flow._replace(
                is_per_item=True,
                has_tested_its_item=bool(holder.guards & values),
                has_tested_its_item_anew=any(_governs(*look, influences) for look in looks),
                is_seen_again=flow.is_seen_again or any(look.is_used for look, _ in looks),
                opens_its_round=then.site.function is source.function and not _follows_a_write(then, first),
            )
    return flow


def _asks_for_the_key(look: Source) -> bool:
    return any(site.bit == look.bit and site.flags & plan.MEMBERSHIP for site in look.function.plan.sites)


def _governs(look: Source, frame: int, influences: Influences) -> bool:
    reader = influence_at(look, frame, influences)
    return reader is not None and bool(reader.guards & look.bit)


def _follows_a_write(then: Access, since: int) -> bool:
    """Of that item, from this line on. What a helper has written cannot be told."""
    write, sites = then.site.plan, then.site.function.plan.sites
    earlier = (site for site in sites if since <= site.line and site.statement < write.statement)
    return any(site.text == write.text and not site.bit for site in earlier)
