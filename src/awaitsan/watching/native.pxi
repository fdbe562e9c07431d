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
    object name_of_class "awaitsan_name_of_class"(object kind)
    bint has_weak_list "awaitsan_has_weak_list"(object kind)
    bint is_unshared "awaitsan_is_unshared"(object value)
    object own_value "awaitsan_own_value"(object owner, object name, object default)
    object slot_value "awaitsan_slot_value"(object owner, object name, object default)
    object identity_of "awaitsan_identity_of"(object value)
    object handled_error "awaitsan_handled_error"()
    object value_in "awaitsan_value_in"(object variable)
    bint has_only_plain_keys "awaitsan_has_only_plain_keys"(object table)
    object program_frame "awaitsan_program_frame"()


cdef struct Entry:
    Py_ssize_t owner
    Py_ssize_t part
    PyObject *value


@cython.final
cdef class Table:
    """Open addressing."""

    cdef Entry *_entries
    cdef size_t _mask
    cdef size_t _count

    cdef inline size_t _home(self, Py_ssize_t owner, Py_ssize_t part) noexcept:
        return <size_t>(((<unsigned long long>owner + 31 * part) * 0x9E3779B97F4A7C15ULL) >> 32) & self._mask

    cdef inline Entry *_slot(self, Py_ssize_t owner, Py_ssize_t part) noexcept:
        cdef size_t index = self._home(owner, part)
        cdef Entry *entry = &self._entries[index & self._mask]
        while entry.value != NULL and (entry.owner != owner or entry.part != part):
            index += 1
            entry = &self._entries[index & self._mask]
        return entry

    cdef inline object get(self, Py_ssize_t owner, Py_ssize_t part):
        cdef PyObject *value = self._slot(owner, part).value
        return None if value == NULL else <object>value

    def __cinit__(self):
        self._resize(256)

    def __dealloc__(self):
        cdef size_t index
        if self._entries != NULL:
            for index in range(self._mask + 1):
                Py_XDECREF(self._entries[index].value)
            PyMem_Free(self._entries)

    cdef _resize(self, size_t size):
        cdef Entry *old = self._entries
        cdef Entry *new = <Entry *>PyMem_Calloc(size, sizeof(Entry))
        cdef size_t index, old_size = 0 if old == NULL else self._mask + 1
        if new == NULL:
            raise MemoryError
        self._entries, self._mask = new, size - 1
        for index in range(old_size):
            if old[index].value != NULL:
                self._slot(old[index].owner, old[index].part)[0] = old[index]
        PyMem_Free(old)

    cdef put(self, Py_ssize_t owner, Py_ssize_t part, object entry):
        if 2 * self._count > self._mask:
            self._resize(2 * (self._mask + 1))
        cdef Entry *slot = self._slot(owner, part)
        cdef PyObject *old = slot.value
        Py_INCREF(entry)
        slot.owner, slot.part, slot.value = owner, part, <PyObject *>entry
        self._count += old == NULL
        Py_XDECREF(old)

    cdef bint remove(self, Py_ssize_t owner, Py_ssize_t part, object entry) noexcept:
        cdef size_t gap = self._slot(owner, part) - self._entries, index = gap, home
        if self._entries[gap].value != <PyObject *>entry:
            return False
        while True:  # each later entry of the run moves into the gap, if it can still be found there
            index = (index + 1) & self._mask
            if self._entries[index].value == NULL:
                break
            home = self._home(self._entries[index].owner, self._entries[index].part)
            if (index - home) & self._mask >= (index - gap) & self._mask:
                self._entries[gap], gap = self._entries[index], index
        self._entries[gap].value = NULL
        self._count -= 1
        Py_XDECREF(<PyObject *>entry)
        return True

    cdef list entries(self):
        cdef size_t index
        cdef list found = []
        for index in range(self._mask + 1):
            if self._entries[index].value != NULL:
                found.append(<object>self._entries[index].value)
        return found
