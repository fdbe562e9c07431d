"""Follows sources through calls and awaits, and notes what the built-in ones read and write."""

import ast
from ast import Attribute, Call, Constant, Name

from awaitsan import plan
from awaitsan.analysis import syntax, vocabulary
from awaitsan.analysis.facts import SiteFacts
from awaitsan.analysis.positions import PositionFlow
from awaitsan.analysis.state import union
from awaitsan.plan import Keywords


class CallFlow(PositionFlow):
    def store_by_name(self, call: Call, function: str, text: str, sources: int) -> None:
        raise NotImplementedError

    def awaited(self, node: ast.expr, operand: ast.expr) -> int:
        if type(operand) is Call:
            sources = self.call(operand, awaited=True)
            if point := self.facts.points.get(operand):
                self.facts.points[node] = point._replace(span=syntax.span(node))
            own = point.bit if point else 0
            self.facts.acquired |= own if syntax.last_name(operand) == "acquire" else 0
        else:
            sources = self.value(operand, plan.DEREFERENCED)
            own = self.source(node, "call")
            self.point(node, own, None, (), self.to_any_parameter(self.derived(sources)))  # it was made earlier
            self.facts.awaited_at_once |= own
            self.facts.handed |= self.contents(syntax.spelling(operand))
            self.lend(sources)
        work = _unwrapped(operand)
        self._note_join(work, own)
        for point in filter(None, map(self.facts.points.get, _calls_awaited_by(operand))):
            self.facts.awaited_at_once |= point.bit
        for text in map(syntax.spelling, _waited_for(work)) if self.enclosing else ():
            self.facts.awaited |= self.enclosing & (self.reads_of.get(text, 0) | self.locals.get(text, 0))
        self.suspend(node)
        self.act(sources & ~own)
        if _waits_until(work, type(self.statement) is ast.Expr):  # as `while not predicate(): await condition.wait()`
            test = self.facts.predicates[node] = self.close(own)
            self.facts.branched |= test
            self.facts.polled |= test
            self.pass_gate(test, node)
        if type(operand) is Call:
            self._note_passed(operand, sources & ~own | self.guards)
        # What comes back is derived from the arguments, but a branch on it is no branch on them.
        return self.derived(sources) | own

    def _note_join(self, work: ast.expr, own: int) -> None:
        """Whether the await is of a task, a future or an event that others can wait for too."""
        match work:
            case Call(func=Attribute(attr="wait"), args=[] | [ast.List() | ast.Set() | ast.Tuple()]):
                is_joined = any(map(self._is_shared, _waited_for(work)))
            case _:
                is_joined = self._is_shared(work)
        if is_joined:
            self.joined |= own
            self.joined_own |= own if syntax.spelling(work) in self.stores else 0
            self.facts.joined |= own
        else:
            self.facts.joined &= self.passed_by

    def _is_shared(self, node: ast.expr) -> bool:
        if type(node) is Name:
            return node.id in self.aliases or bool(self.sharing(node.id))
        return isinstance(node, (Attribute, ast.Subscript))

    def call(self, node: Call, awaited: bool = False) -> int:
        callee, name = node.func, syntax.last_name(node)
        receiver: int | None = None
        sources = 0
        is_method = self.scope.calls_a_method(node)
        if type(callee) is not Attribute:
            sources = self.value(callee, plan.DEREFERENCED)
        elif is_method and name in vocabulary.WHOLE_METHODS:
            receiver = self.whole(callee.value, vocabulary.WHOLE_METHODS[name], plan.DEREFERENCED)
        elif not is_method or not self._may_be_callback(name):
            receiver = self.value(callee.value, plan.DEREFERENCED)
            if is_method and (awaited or (name not in vocabulary.BUILTIN_METHODS and not _is_local_call(node))):
                self.site(callee, "receiver", name, syntax.spelling(callee.value))
        else:
            receiver = self.attribute(callee, plan.DEREFERENCED | plan.CALLED)
        owner = syntax.spelling(callee.value) if type(callee) is Attribute and is_method else ""
        if name == "get" and receiver and type(callee) is Attribute and node.args:
            receiver = self.part_of(callee.value, receiver, node.args[0])
        contents = self.derived(self.contents(owner)) if owner else 0
        if contents:
            receiver = (receiver or 0) | contents
        function = _function_behind(node) if is_method else name
        how = vocabulary.READING_FUNCTIONS.get(function) if function else vocabulary.READING_METHODS.get(name)
        may_read = function not in vocabulary.INSPECTORS and name not in vocabulary.BUILTIN_METHODS
        arguments = tuple([self._argument(item, how, may_read) for item in node.args])
        keywords = tuple([(item.arg or "**", self._argument(item.value, how, may_read)) for item in node.keywords])
        if name in vocabulary.REGISTRARS:
            self._note_callbacks(node)
        elif name in vocabulary.SPAWNERS:
            self.spawned_on |= self.guards
        if name in ("min", "max") and not is_method and len(node.args) > 1:
            # Like a test, it picks by what it is given.
            pairs = zip(node.args, arguments, strict=True)
            self.facts.branched |= self.close(union([found for item, found in pairs if self.may_be_shared(item)]))
        given = union([*arguments, *[item for _, item in keywords]])
        if function not in vocabulary.CONSUMERS and function not in vocabulary.INSPECTORS:
            self.used(given)
            self.act(given | (receiver or 0) | self.derived(sources))
        if awaited:
            self.facts.handed |= given | contents
            self.sent |= 0 if name in vocabulary.JOINERS or name == "wait" else given
            self.facts.lent |= sources & self.enclosed
        if function in vocabulary.INSPECTORS:
            return given
        if _is_local_call(node):
            is_whole_statement = type(self.statement) is ast.Expr and self.statement.value is node
            self.note_reachable(self.facts.called, name, not (awaited or is_whole_statement))  # it may be a coroutine
        self._note_passed(node, given | self.guards)
        self._note_work(node, owner, given, awaited)
        bit = self.source(node, "call")
        if node in self.unpacked:
            bit |= union([self.source(node, f"part {index}") for index in range(1, self.unpacked[node])])
        self.name_source(name, bit)
        if self.scope.can_suspend:
            every, unawaited = self.facts.calls.get(name, (0, 0))
            self.facts.calls[name] = every | bit, unawaited if awaited else unawaited | bit
        if self.context & plan.IN_HANDLER:
            self.facts.in_handler |= bit
        if self.context & plan.IN_FINALLY:
            self.facts.in_finally |= bit
        if name == "result" and type(callee) is Attribute and self._is_shared(callee.value):
            self.joined |= bit
        if given | contents and not awaited:
            if function not in vocabulary.CONSUMERS and name not in vocabulary.BUILTIN_METHODS:
                self.given_to[bit] = self.derived(given) | contents
        self.calls_on[owner] = self.calls_on.get(owner, 0) | bit
        called = receiver if is_method else self.derived(sources) or None  # a closure holds what it captured
        held = called if called and type(callee) is Name and callee.id in self.scope.parameters else 0
        is_unbound = _is_through_class(callee) or self._is_of_a_decorated_method(node)
        self.point(node, bit, called, *_as_received(node, arguments, keywords, held), is_unbound)
        sources |= given | (receiver or 0) | bit
        if len(keywords) > 1 and name[:1].isupper() and self._is_plain_record(node, name):
            values = [item.value for item in node.keywords]
            self.note_display(node, [f".{field}" for field, _ in keywords], values, [found for _, found in keywords])
        self.note_locator(node, name, sources)
        if name == "__setattr__" and self._is_plain_setattr(node):
            return sources | self._builtin_function(node, "setattr", arguments)
        if type(callee) is Attribute and is_method:
            return self._container_method(node, callee.value, sources, given, awaited)
        if name in vocabulary.REFLECTORS and not self.is_builtin(callee):
            return sources
        return sources | self._builtin_function(node, name, arguments)

    def _is_plain_record(self, call: Call, name: str) -> bool:
        """As a dataclass is, whose fields hold what their keywords were given."""
        return name not in self.scope.module.constructed and all(item.arg for item in call.keywords)

    def _is_of_a_decorated_method(self, call: Call) -> bool:
        """As in a wrapper's `function(self, *arguments)`."""
        is_wrapped = type(call.func) is Name and call.func.id in self.scope.free
        return is_wrapped and bool(call.args) and syntax.spelling(call.args[0]) == self.scope.parameters[0] == "self"

    def _note_callbacks(self, call: Call) -> None:
        """A container's own method has no code in which a probe could stand, nor has a future's."""
        for item in call.args:
            if type(item) is Call and syntax.last_name(item) == "partial":
                self._note_callbacks(item)
            elif type(item) is Attribute and item.attr in vocabulary.RESIZERS:
                how = 0 if item.attr in vocabulary.ADDERS else plan.DELETES
                self.site(item, "defer", item.attr, syntax.spelling(item.value), how)
        match call.args:
            case [Attribute(attr=name) as method, *_] if name in vocabulary.OUTCOMES and self._will_run_soon(call):
                self.site(method, "settle", name, syntax.spelling(method.value))

    def _will_run_soon(self, registration: Call) -> bool:
        """Nobody can cancel a callback whose handle is thrown away."""
        is_dropped = type(self.statement) is ast.Expr and self.statement.value is registration
        return is_dropped and syntax.last_name(registration) in ("call_soon", "call_soon_threadsafe")

    def _note_work(self, node: Call, owner: str, given: int, awaited: bool) -> None:
        """The call may do anything with what it is given, and a thread can be interrupted in it."""
        name = syntax.last_name(node)
        if name in vocabulary.CONSUMERS and not owner:
            return
        if name not in vocabulary.HARMLESS_TWICE and (awaited or not _only_logs(node)):
            # To add what a filter chose to the container that it looked in is the act itself, and no further work.
            looked_in = self.filters & self.facts.named.get(plan.state_name(owner), 0) if self.filters else 0
            self.note_effect((self.guards | given & self.filters | self.pickers_of(node.args)) & ~looked_in)
        if owner and name != "get" and name not in vocabulary.WHOLE_METHODS:
            self.note_parts(owner, None)  # a method may work one out from another
            self.fill(owner, "", given if name == "update" else self.derived(given))
        if name not in vocabulary.BUILTIN_METHODS:
            from_the_same_object = self.calls_on.get(owner, 0) | self.reads_through.get(owner, 0)
            self.facts.threaded |= given & self.interrupted & from_the_same_object
        self.interrupted = self.seen

    def _note_passed(self, call: Call, sources: int) -> None:
        """A method of another object may only share its name with one here, so only reads of that object count."""
        if not self.aged:
            return
        if type(call.func) is Attribute and not _is_local_call(call):
            sources &= self.reads_through.get(syntax.spelling(call.func.value), 0)
        self.note_stale(self.facts.passed_to, syntax.last_name(call), sources)

    def _may_be_callback(self, name: str) -> bool:
        """Whether what is called may be kept in an attribute, where another task can replace it."""
        module = self.scope.module
        return name in module.assigned or not (name in vocabulary.BUILTIN_METHODS or name in module.functions)

    def _argument(self, node: ast.expr, how: int | None, may_read: bool) -> int:
        """`how` is given if the callee is known to read all of it."""
        if type(node) is ast.Dict and None not in node.keys:
            # What is in it goes to the call too, as in `post(json={"events": self.events})`.
            pairs = zip(node.keys, node.values, strict=True)
            return union([self.value(key) | self._argument(item, how, may_read) for key, item in pairs])
        if how is not None:
            return self.whole(node, how)
        if not may_read or (type(node) is Name and not self._may_be_changed(node.id)):
            return self.value(node)
        return self.whole(node, plan.PASSED) if self.scope.can_suspend else self.value(node)

    def _may_be_changed(self, name: str) -> bool:
        return name in self.scope.mutated or self.aliases.get(name) in self.scope.reset or bool(self.sharing(name))

    def _container_method(self, node: Call, base: ast.expr, sources: int, given: int, awaited: bool) -> int:
        name = syntax.last_name(node)
        if name in vocabulary.ADDERS:
            self.put_into(base, given)
            self.moved.update([syntax.spelling(syntax.copied_from(item)) for item in node.args])
        if awaited or not self.may_be_container(base):
            return sources
        text = syntax.spelling(base)
        if name == "get" and _names_a_key(node):
            return sources | self.read(node, "method", name, f"{text}[{syntax.spelling(node.args[0])}]")
        if name in vocabulary.MUTATORS:
            self.note_write(text, 0, name in vocabulary.TAKERS or name in vocabulary.REMOVERS)
            site = self.site(node, "method", name, text, self.whereabouts(text))
            self.note_added(site, given, node.args)
            self._note_refill(site)
            if name == "update":
                self._note_blind_update(site, node)
            self.note_index_of_method(site, node)
            self.note_change_within(base)
            if name == "setdefault" and _names_a_key(node):
                site.text = f"{text}[{syntax.spelling(node.args[0])}]"
                site.bit = self.source(node, "method", site.text)
                return sources | site.bit
            if name in vocabulary.TAKERS:
                # An item from shared state is the task's own now. One from a local keeps what it was made of.
                is_local = type(base) is Name and not self._is_shared(base) and base.id not in self.scope.parameters
                return self.facts.points[node].bit | (self.derived(sources) if is_local else 0)
        return sources

    def put_into(self, part: ast.expr, sources: int) -> None:
        """A container that was made here holds what goes into any part of it, as in `groups[key].append(item)`."""
        key: ast.expr | None = None
        while type(part) is not Name:
            if type(part) is Call and type(part.func) is Attribute and part.func.attr in ("get", "setdefault"):
                key, part = next(iter(part.args), None), part.func.value
            elif type(part) is ast.Subscript:
                key, part = part.slice, part.value
            else:
                return
        if part.id in self.built:
            field = f"{part.id}[{syntax.spelling(key)}]" if type(key) is Constant else ""
            self.fill(part.id, field, self.derived(sources))
            self.collected |= 0 if self.built[part.id] is self.loop else sources
            self.note_pick(part.id)

    def _note_refill(self, site: SiteFacts) -> None:
        """To clear a container and fill it in the same step is to overwrite it with what goes in."""
        if site.label == "clear":
            self.cleared[site.text] = site
            reads = self.reads_of.get(site.text, 0) & self.wholes & self.aged
            site.flags |= plan.SENT if reads & self.sent and reads & site.guards else 0
        elif site.label in vocabulary.ADDERS and (clearing := self.cleared.get(site.text)):
            clearing.data |= site.data

    def _note_blind_update(self, site: SiteFacts, call: Call) -> None:
        """Where its keys are constants, it is as good as a store to each."""
        keys = [key for item in call.args for key in (item.keys if type(item) is ast.Dict else [None])]
        keys += [Constant(item.arg) if item.arg else None for item in call.keywords]
        if all(map(syntax.is_constant, keys)):
            texts = [f"{site.text}[{syntax.spelling(key)}]" for key in keys if key is not None]
            reads = union([self.reads_of.get(text, 0) for text in texts]) & self.seen | self.whole_reads(site.text)
            if not self.has_read_for(site, reads):
                site.flags |= plan.BLIND
                self.stores.update(dict.fromkeys(texts, (site, len(self.steps))))

    def _is_plain_setattr(self, node: Call) -> bool:
        """As frozen classes are changed. Inside `__setattr__`, the store has been seen where it began."""
        return syntax.spelling(node.func) == "object.__setattr__" and self.scope.name != "__setattr__"

    def _builtin_function(self, node: Call, name: str, arguments: tuple[int, ...]) -> int:
        if name not in vocabulary.REFLECTORS and name not in vocabulary.MUTATING_FUNCTIONS:
            return 0
        match node.args:
            case _ if any(isinstance(item, ast.Starred) for item in node.args):
                pass
            case [owner, attribute, *_] if name in vocabulary.REFLECTORS:
                spelt = attribute.value if type(attribute) is Constant else f"<{syntax.spelling(attribute)}>"
                text = f"{syntax.spelling(owner)}.{spelt!s}"
                if name in ("setattr", "delattr"):
                    self.store_by_name(node, name, text, union(arguments[2:]))
                    return 0
                how = plan.MEMBERSHIP if name == "hasattr" else plan.CAUGHT if len(node.args) > 2 else 0
                return self.read(node, "reflect", name, text, how)
            case [container, *_] if name in vocabulary.MUTATING_FUNCTIONS:
                self.put_into(container, union(arguments[1:]))
                if self.may_be_shared(container):
                    site = self.site(node, "mutate", vocabulary.MUTATING_FUNCTIONS[name], syntax.spelling(container))
                    self.note_index_of_method(site, node)
        return 0


def _calls_awaited_by(work: ast.expr) -> list[ast.expr]:
    match work:
        case Call(args=given) if syntax.last_name(work) in vocabulary.JOINERS:
            return [work, *[call for item in given for call in _calls_awaited_by(item)]]
        case ast.Starred(value=ast.ListComp(elt=item) | ast.GeneratorExp(elt=item)):
            return _calls_awaited_by(item)
    return [work] if type(work) is Call else []


def _unwrapped(work: ast.expr) -> ast.expr:
    while type(work) is Call and work.args and syntax.last_name(work) in vocabulary.JOINERS:
        if _waits_until(work, True):
            break
        work = work.args[0]
    return work


def _waited_for(work: ast.expr) -> list[ast.expr]:
    """The objects that are awaited, or whose method is."""
    match work:
        case Call(func=Attribute(attr="wait"), args=[ast.List() | ast.Set() | ast.Tuple() as tasks]):
            return tasks.elts
        case Call(func=Attribute(value=owner)):
            return [owner]
    return [work]


def _waits_until(work: ast.expr, is_result_dropped: bool) -> bool:
    """A condition's `wait_for` is given only a predicate. Another method of that name may be given a key."""
    match work:
        case Call(func=Attribute(attr="wait_for"), args=[given], keywords=[]):
            return is_result_dropped or type(given) is ast.Lambda
        case Call(func=Attribute(attr="wait_for"), args=[], keywords=[ast.keyword(arg="predicate")]):
            return True
    return False


def _as_received(
    call: Call, arguments: tuple[int, ...], keywords: Keywords, held: int
) -> tuple[tuple[int, ...], Keywords]:
    """From a starred argument on, each could reach any parameter, as what follows `**` can.

    So can what the callee has `held`, since it may be a lambda or a `partial` that supplies the rest.
    """
    count = 0
    while count < len(arguments) and type(call.args[count]) is not ast.Starred:
        count += 1
    if count == len(arguments) and not held:
        return arguments, keywords
    unnamed = union([held, *arguments[count:], *[sources for name, sources in keywords if name == "**"]])
    return arguments[:count], (*keywords, ("**", unnamed))


def _function_behind(method_call: Call) -> str:
    """A method of a literal string only makes a text. Any other could do anything."""
    name = syntax.last_name(method_call)
    is_of_literal = type(method_call.func) is Attribute and type(method_call.func.value) is Constant
    return "" if not is_of_literal else "str" if name == "format" else name


def _only_logs(call: Call) -> bool:
    is_a_level = type(call.func) is Attribute and call.func.attr in vocabulary.LOG_LEVELS
    return is_a_level and vocabulary.is_a_logger(syntax.spelling(call.func)) is not None


def _names_a_key(call: Call) -> bool:
    """As in `get(key)` and `setdefault(key, default)`."""
    return 1 <= len(call.args) <= 2 and not call.keywords and not any(type(item) is ast.Starred for item in call.args)


def _is_local_call(node: Call) -> bool:
    """Whether the name is likely to mean a function of this module."""
    return type(node.func) is not Attribute or syntax.spelling(node.func.value) in ("self", "cls", "super()")


def _is_through_class(callee: ast.expr) -> bool:
    """As in `Base.close(self)` and `Base.size.fset(self, size)`."""
    if type(callee) is Attribute and callee.attr in ("fget", "fset", "fdel", "__set__"):
        return True
    owner = syntax.spelling(callee.value).rpartition(".")[2].lstrip("_") if type(callee) is Attribute else ""
    return owner.isidentifier() and owner[0].isupper() and not owner.isupper()
