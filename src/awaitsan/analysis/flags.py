"""What the analysis can say about one access. Plain integers, because probes test them on hot paths."""

DEREFERENCED = 1 << 0  # the value is called, indexed, awaited or asked for an attribute
CAUGHT = 1 << 1  # a missing key is handled on the spot
COMPARED = 1 << 2  # read in order to compare it with a value that the task kept
NESTED = 1 << 3  # inside a comprehension, which may have a frame of its own
BLIND = 1 << 4  # a store that owes nothing to the location's old value
FRESH = 1 << 5  # a store computed from a read of the same location in the same step
SAVED = 1 << 6  # the old value went into a local just before this store
CARRIES = 1 << 7  # the stored value takes windows with it
SHAPE = 1 << 8  # reads which items exist, not their values
KEYS = 1 << 9  # as SHAPE for a dict, and everything for other containers
TRUTH = 1 << 10  # only asks whether the container is empty
PASSED = 1 << 11  # the container itself goes to a call, which may read it later
GLOBAL = 1 << 12
CELL = 1 << 13
CONSTRUCTS = 1 << 14  # a store on an object that no other task can have yet
MEMBERSHIP = 1 << 15
SUSPENDS = 1 << 16  # the operands hold an await
AUGMENTED = 1 << 17
FOLLOWS_AWAIT = 1 << 18  # in the same statement
PAIRED = 1 << 19  # the module's source shows a later act on what is read here
CUTS = 1 << 20  # a store or deletion by a slice whose bounds were worked out before an await
ALIKE = 1 << 21  # the function stores only this constant there, so nothing but a deletion can clobber it
DELETES = 1 << 22
FOR_STATEMENT = 1 << 23  # not `yield from`, which also sends and throws
