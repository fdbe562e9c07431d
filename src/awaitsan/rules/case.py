"""All that a rule may know about three accesses. Plain, frozen values, so that a table can test each condition."""

from enum import IntEnum, StrEnum, auto
from typing import Final, NamedTuple


class Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


ABSENT: Final = Marker("absent")
UNKNOWN: Final = Marker("unknown")

# Compares equal for the same value, and keeps no object alive: a small scalar, a marker, or an address. That is an
# imaginary number, which equals no scalar and is the cheapest such thing to make.
Token = object


def freed(tick: int) -> Token:
    """For an object that dies, so that none passes for it later. No address is negative."""
    return complex(0, -tick)


def differ(old: Token, new: Token) -> bool:
    """Whether the two are known to be different values."""
    return old is not new and old is not UNKNOWN and new is not UNKNOWN and old != new


def agree(old: Token, new: Token) -> bool:
    """Whether the two are known to be the same value."""
    return old is not UNKNOWN and (old is new or old == new)


def is_scalar(token: Token) -> bool:
    return type(token) is not complex and type(token) is not Marker


def is_set(token: Token) -> bool:
    return token is not ABSENT and token is not UNKNOWN and bool(token)


class Op(StrEnum):
    READ = "read"
    USE = "use"  # a read that fails if the key is gone, or the value is None
    ADVANCE = "advance"
    SET = "write"
    UPDATE = "update"  # `+=`
    INSERT = "insert"  # a store under a new key
    APPEND = "append"
    REMOVE = "remove"
    CLEAR = "clear"
    REORDER = "reorder"
    REPLACE = "replace"  # the container itself is replaced, where it was kept


READS: Final = frozenset({Op.READ, Op.USE, Op.ADVANCE})
OVERWRITES: Final = frozenset({Op.SET, Op.INSERT, Op.CLEAR, Op.REPLACE})
CUMULATIVE: Final = frozenset({Op.UPDATE, Op.INSERT, Op.APPEND})
REMOVALS: Final = frozenset({Op.REMOVE, Op.CLEAR})
STRUCTURAL: Final = REMOVALS | {Op.INSERT, Op.APPEND, Op.REORDER}


class Role(IntEnum):
    """What the first access was."""

    READ = auto()
    STORE = auto()
    ITERATION = auto()
    BEGINNING = auto()  # no access, but the start of a call or the registration of a callback


class Extent(IntEnum):
    """How much of its owner a location is."""

    ITEM = auto()  # one attribute, variable, key or index
    SHAPE = auto()  # which items exist
    WHOLE = auto()


class First(NamedTuple):
    role: Role = Role.READ
    extent: Extent = Extent.ITEM
    seen: Token = UNKNOWN  # what was read or stored; of a whole container, its size
    is_claimed: bool = False  # the task has written the location since
    is_own_value: bool = False  # it only kept what it had stored there, and that owes nothing to the old value
    is_own_object: bool = False  # it read back the object that it had stored in that step
    follows_own_update: bool = False  # in that step, as `active += 1` comes before `if active > limit`
    is_tested_at_once: bool = False  # by the function that read it, and not only by a caller
    is_truth_test: bool = False
    is_flag_test: bool = False  # of the value's own truth, and not of a container's
    is_test_for_none: bool = False
    is_test_for_zero: bool = False  # of its length
    is_before_a_key: bool = False  # as `cache` is in `if cache and key in cache`
    is_membership_test: bool = False
    is_search: bool = False  # for a free place in a list, as by `index(None)`
    is_of_the_end: bool = False  # it read the length only through an index such as -1
    is_ranked: bool = False  # it goes into a `<` or a `>`
    gives_next_number: bool = False  # as `len(rows) + 1` does
    is_only_passed_on: bool = False  # the container went to a call, and was not tested
    is_on_thread: bool = False
    is_construction: bool = False  # a constructor's store, through a setter
    is_memo: bool = False  # a getter with no arguments stores what it returns, and resets the flag that said to
    had_read: bool = False  # a store of a value that was computed from the old one


class Other(NamedTuple):
    op: Op = Op.SET
    token: Token = UNKNOWN
    is_cumulative: bool = False
    adds: bool = False  # as `+=` does
    is_keyed: bool = False
    has_key_of_then: bool = False
    moves_items: bool = False  # of a sequence, to other positions
    is_further_on: bool = False  # all of those stand after the index at which the task writes
    changed_size: bool = False  # with a key that cannot be looked up safely, this alone tells a new item
    has_failed: bool = False  # a `remove` from a sequence, which has the same size as before
    is_twin: bool = False  # a task that is in the function of the first access, with the object in the same role
    has_another_caller: bool = False  # of a setter, than the one that called it for the task and has since ended
    is_on_thread: bool = False
    is_at_site_of_then: bool = False
    is_constant: bool = False
    always_tidies_up: bool = False  # in a callback or a `finally`, and no branch leads there
    is_reported: bool = False  # that write has a finding of its own
    is_message: bool = False  # this task started that one, or handed it the object, after its own store
    is_awaited: bool = False  # this task was awaiting that one
    is_expected: bool = False  # it tidies up for a task that this one had cancelled, or was waiting for
    may_be_own_work: bool = False  # a job acts for the task, and nothing shows that another task is behind this write


class Then(NamedTuple):
    op: Op = Op.SET
    token: Token = UNKNOWN  # what it writes
    now: Token = UNKNOWN  # what the location holds
    is_keyed: bool = False
    is_at_a_fresh_index: bool = False
    is_cumulative: bool = False
    is_tolerant: bool = False  # it works whatever another task did, as `pop` with a default does
    is_handled: bool = False  # a missing key, or the None that is there, is allowed for on the spot
    is_del: bool = False
    drops_the_item: bool = False  # by `del`, or a `pop` whose result goes nowhere
    is_dereferenced: bool = False
    is_constant: bool = False
    counts_out: bool = False  # it takes away what its function adds
    takes_off_what_it_read: bool = False
    stores_shared_result: bool = False  # of a task or a future that others can await too
    pairs_the_result: bool = False  # with a time, in a tuple
    notes_a_failure: bool = False  # it stands under an `except` that follows the check
    is_called_on_failure: bool = False  # or is called from there
    is_on_cancellation: bool = False  # the error that is being handled is one
    saves_old_value: bool = False
    moves_old_value: bool = False  # into another container
    leaves_it_empty: bool = False
    clears_what_it_sent: bool = False  # to awaited work, after a test
    keeps_the_tail: bool = False  # the new list ends with all that is there from some position on
    finds_the_same_size: bool = False  # as when the first access asked for nothing but the size
    growth: int = 0  # 1 or -1, if the number or the size that the first access found has risen or fallen
    is_tested: bool = False  # a read that only feeds a branch
    is_in_later_call: bool = False  # of a function that led to the store
    tests_own_flag: bool = False  # in the call that stored it, not in a loop or anew, and not against a kept value


class Flow(NamedTuple):
    """How the first access bears on the later one."""

    has_suspended: bool = True
    derived: bool = False  # the written value comes from the first read
    governed: bool = False
    waited: bool = False  # the read decided whether to wait, and the task did wait
    awaited: bool = False  # it waited for the object that it read, or for a method of that
    handed: bool = False  # the value went to awaited work
    polled: bool = False
    follows_from_its_loop: bool = False  # the check ended a loop, and nothing since has decided on the act
    reserved: bool = False  # the same test read another location, which the task claimed at once
    cuts: bool = False  # the read gave a position, at which the task now slices
    locates: bool = False  # the read gave the index at which the task now writes
    is_per_item: bool = False  # a loop walks what was read, and the task acts on one key in one of its rounds
    has_tested_its_item: bool = False  # the value that the loop gave it governs the act, and not only the key
    has_tested_its_item_anew: bool = False  # or one that it has read since the other write
    opens_its_round: bool = False  # no earlier write of that round has claimed the item
    expects_more: bool = False  # it waits for a signal, or goes on to read that state, as of a mailbox
    was_sent: bool = False  # another read of that state has gone to awaited work
    has_only_waited: bool = False  # between the check and the act, and all the work of that branch comes after it
    has_begun_its_work: bool = False  # all that the check governs, but for constants, by the time of the other write
    is_idle: bool = False  # the branch does nothing but wait, and store a constant
    queued: bool = False  # it read before waiting its turn, and passed the value to the work that now writes
    is_restored: bool = False  # the location passes its check again, after a wait for a lock or a child's start
    is_direct: bool = False  # the written value comes from the read, and not only from a reply to it
    lent: bool = False  # the value went to something that was awaited later, entered or iterated
    is_measured_again: bool = False  # it passed the container on, and has since read its size
    takes_a_job: bool = False  # the task marks the object that a helper has picked, and then works on it
    holds_for_more: bool = False  # the check would end the same way for any higher number, or size
    holds_for_less: bool = False
    is_reread: bool = False  # the written value also comes from a read after the other write
    has_skipped_reread: bool = False  # that read stands in a branch that did not run
    is_rechecked: bool = False  # the task has branched on the location since the other write
    is_found_again: bool = False  # or has only tested that the key is still there, or that a store is needed
    is_seen_again: bool = False  # it has read all that is there, since the other write


class Case(NamedTuple):
    first: First = First()
    other: Other = Other()
    then: Then = Then()
    flow: Flow = Flow()

    @property
    def puts_back_its_object(self) -> bool:
        """It stores the very object that it read, and that is still there. Changes inside it are judged apart."""
        token = self.then.token
        return type(token) is complex and token == self.then.now and (token == self.first.seen or self.flow.is_reread)


class Excuse(StrEnum):
    """Why a case is not a finding of some kind."""

    OTHER_SHAPE = "the accesses have another shape"
    RECHECKED = "it checked again"
    TOLERANT = "it allowed for the change"
    NO_SUSPENSION = "it did not suspend in between"
    FRESH_READ = "the write also depends on a fresh read"
    OTHER_KEY = "the other write was to another key"
    LAST_WRITER_WINS = "the value owes nothing to the read"
    GIVES_BACK = "it only gives back what it was given"
    CLAIMED = "it claimed the location"
    OWN_OBJECT = "it only checked the object that it had just stored"
    RESERVED = "it counted itself in before it waited"
    OWN_WORK = "the other write may be part of its own work"
    NOT_GOVERNED = "the check does not govern the act"
    STILL_HOLDS = "what it checked is still so"
    SAME_CONSTANT = "both store one constant"
    SAME_RESULT = "both store the result of one piece of work"
    AWAITED_CHANGE = "it was waiting for the change"
    SAME_OBJECT = "it puts back the object that is still there"
    SAME_VALUE = "it finds the value that it stored"
    MESSAGE = "the other write was a message to it"
    CONSTRUCTION = "a constructor's store is nobody's working value"
    LEFT_FOR_ANY_CALL = "the function leaves it for whichever call comes next, as a memo is"
    ONLY_COMPARED = "it only looked whether the value had changed"
    SAME_ITEMS = "no item was added, removed or moved"
    ON_PURPOSE = "the error was raised on purpose"
    HANDLED = "a handler names the error"
    EARLIER = "the other write came before this call"
    UNRELATED = "the error would have happened without the other write"
    SERVER_COMPUTES = "the server computes the value"
    CONDITIONAL = "the write is conditional"
    LOCKED = "the row is locked"
    UNCHANGED = "the other write left it as it was read"
