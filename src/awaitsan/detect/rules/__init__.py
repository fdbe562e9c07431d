"""One module for each kind of finding.

A rule takes a window, its relation to the task's later access, that access, another actor's write, and what the
location holds after that write. It looks at nothing else, so prediction can ask it about a write that only might
have come in between.
"""

from collections.abc import Callable

from awaitsan.detect.events import Event, Relation
from awaitsan.detect.rules import check_then_act, clobbered_write, lost_update, mutated_during_iteration
from awaitsan.detect.table import Window
from awaitsan.detect.values import Token

Rule = Callable[[Window, Relation, Event, Event, Token], bool]

# In order of precedence.
RULES: dict[str, Rule] = {
    "lost-update": lost_update.applies,
    "check-then-act": check_then_act.applies,
    "mutated-during-iteration": mutated_during_iteration.applies,
    "clobbered-write": clobbered_write.applies,
}
