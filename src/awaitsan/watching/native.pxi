# The twin of native.py. Most of it is in native.h.

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

cdef extern from "native.h":
    ctypedef bint flag "_Bool"
    Py_ssize_t step_version "awaitsan_step_version"()
    Py_ssize_t thread_version "awaitsan_thread_version"()
    Py_ssize_t address_of "awaitsan_address_of"(object target)
    Py_ssize_t offset_in "awaitsan_offset_in"(object frame)
    bint refers_to "awaitsan_refers_to"(object reference, object target)
    object caller_of "awaitsan_caller_of"(object frame)
    object code_in "awaitsan_code_in"(object frame)
    Py_ssize_t flags_of "awaitsan_flags_of"(object code)
    object last_constant "awaitsan_last_constant"(object code)
    bint is_compiled "awaitsan_is_compiled"()
    object class_value "awaitsan_class_value"(object kind, object name, object default)
    object class_with "awaitsan_class_with"(object kind, object name)
    bint is_subclass "awaitsan_is_subclass"(object kind, object base)
    object bases_of "awaitsan_bases_of"(object kind)
    bint is_descriptor "awaitsan_is_descriptor"(object value)
    bint is_class "PyType_Check"(object candidate)
    bint is_tracked "PyObject_GC_IsTracked"(object target)
    object name_of_class "awaitsan_name_of_class"(object kind)
    bint has_weak_list "awaitsan_has_weak_list"(object kind)
    bint is_unshared "awaitsan_is_unshared"(object value)
    bint has_one_holder "awaitsan_has_one_holder"(object value)
    object own_value "awaitsan_own_value"(object owner, object name, object default)
    object slot_value "awaitsan_slot_value"(object owner, object name, object default)
    object identity_of "awaitsan_identity_of"(object value)
    bint is_identity_of "awaitsan_is_identity_of"(object token, object value)
    object weak_reference "PyWeakref_NewRef"(object target, object on_death)
    object handled_error "awaitsan_handled_error"()
    object value_in "awaitsan_value_in"(object variable)
    bint has_only_plain_keys "awaitsan_has_only_plain_keys"(object table)
    list referents "awaitsan_referents"(object owner)
    object program_frame "awaitsan_program_frame"()
    void make_no_sequence "awaitsan_make_no_sequence"(object kind)
    void awaitsan_hasten_sigterm(int seconds)
    bint awaitsan_is_sigterm_taken()


def is_sigterm_taken():
    return awaitsan_is_sigterm_taken()


def hasten_sigterm(int seconds):
    awaitsan_hasten_sigterm(seconds)


cdef struct Entry:
    Py_ssize_t key
    PyObject *value


cdef enum:
    _INLINE_ENTRIES = 4


cdef class Table:
    """Open addressing. Most tables are tiny, and need no memory beyond their own."""

    cdef Entry *_entries
    cdef size_t _mask
    cdef size_t _count
    cdef Entry _inline[_INLINE_ENTRIES]

    def __cinit__(self):
        self._entries, self._mask = self._inline, _INLINE_ENTRIES - 1

    def __dealloc__(self):
        cdef size_t index
        for index in range(self._mask + 1):
            Py_XDECREF(self._entries[index].value)
        if self._entries != self._inline:
            PyMem_Free(self._entries)

    cdef inline size_t _home(self, Py_ssize_t key) noexcept:
        return <size_t>((<unsigned long long>key * 0x9E3779B97F4A7C15ULL) >> 32) & self._mask

    cdef inline Entry *_slot(self, Py_ssize_t key) noexcept:
        cdef size_t index = self._home(key)
        while self._entries[index].key != key and self._entries[index].value != NULL:
            index = (index + 1) & self._mask
        return &self._entries[index]

    cdef inline object get(self, Py_ssize_t key):
        cdef PyObject *value = self._slot(key).value
        return None if value == NULL else <object>value

    cdef inline bint is_empty(self) noexcept:
        return self._count == 0

    @cython.final
    cdef _resize(self, size_t size):
        cdef Entry *old = self._entries
        cdef Entry *new = <Entry *>PyMem_Calloc(size, sizeof(Entry))
        cdef size_t index, old_size = self._mask + 1
        if new == NULL:
            raise MemoryError
        self._entries, self._mask = new, size - 1
        for index in range(old_size):
            if old[index].value != NULL:
                self._slot(old[index].key)[0] = old[index]
        if old != self._inline:
            PyMem_Free(old)

    @cython.final
    cdef put(self, Py_ssize_t key, object entry):
        if 2 * self._count > self._mask + 1:
            self._resize(4 * (self._mask + 1) if self._mask < _INLINE_ENTRIES else 2 * (self._mask + 1))
        cdef Entry *slot = self._slot(key)
        cdef PyObject *old = slot.value
        Py_INCREF(entry)
        slot.key, slot.value = key, <PyObject *>entry
        self._count += old == NULL
        Py_XDECREF(old)

    @cython.final
    cdef bint remove(self, Py_ssize_t key, object entry) noexcept:
        cdef size_t gap = self._slot(key) - self._entries, index = gap, home
        if self._entries[gap].value != <PyObject *>entry:
            return False
        while True:  # each later entry of the run moves into the gap, if it can still be found there
            index = (index + 1) & self._mask
            if self._entries[index].value == NULL:
                break
            home = self._home(self._entries[index].key)
            if (index - home) & self._mask >= (index - gap) & self._mask:
                self._entries[gap], gap = self._entries[index], index
        self._entries[gap].value = NULL
        self._count -= 1
        Py_XDECREF(<PyObject *>entry)
        return True

    @cython.final
    cdef list entries(self):
        cdef size_t index, count = 0
        cdef list found = [None] * self._count
        while <size_t>len(found) != self._count:  # on 3.11, making a list can set off a collection
            found = [None] * self._count
        while self._mask > 255 and 8 * self._count < self._mask:  # or each walk would take as long as the longest
            self._resize((self._mask + 1) // 2)
        for index in range(self._mask + 1):
            if self._entries[index].value != NULL:
                found[count] = <object>self._entries[index].value
                count += 1
        return found
