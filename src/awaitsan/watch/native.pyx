"""The twin of native.py. Most of it is inline, in native.pxd."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF, Py_XDECREF

import sys

IS_COMPILED = True

globals()["address_of"] = id
globals()["program_frame"] = sys._getframe


cdef class Table:
    """Open addressing. Nothing is ever deleted: a sweep fills a new table."""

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

    cdef list entries(self):
        cdef size_t index
        cdef list found = []
        for index in range(self._mask + 1):
            if self._entries[index].value != NULL:
                found.append(<object>self._entries[index].value)
        return found
