"""The twin of native.py. Most of it is inline, in native.pxd."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF, Py_XDECREF

IS_COMPILED = True


@cython.final
cdef class Table:
    """Open addressing."""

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
