/* The twin of native.py, which says what each of these does. Nothing here runs Python code or lets another thread in. */

#include <frameobject.h>

/* 3.12 and 3.13 raise a count with a 32-bit store and lower it with a 64-bit load, which has to wait for that. */
#if PY_VERSION_HEX >= 0x030C0000 && PY_VERSION_HEX < 0x030E0000 && !defined(Py_REF_DEBUG) && defined(__GNUC__)
static inline __attribute__((always_inline)) PyObject *awaitsan_new_reference(PyObject *target) {
    if (!(__builtin_constant_p(target == Py_None) && target == Py_None) && !_Py_IsImmortal(target)) {
        target->ob_refcnt++;
    }
    return target;
}
#undef Py_INCREF
#undef Py_NewRef
#define Py_INCREF(target) ((void)awaitsan_new_reference((PyObject *)(target)))
#define Py_NewRef(target) awaitsan_new_reference((PyObject *)(target))
#endif

#if PY_VERSION_HEX < 0x030C0000
#define PyType_GetDict(kind) Py_XNewRef((kind)->tp_dict)
#endif
#if PY_VERSION_HEX < 0x030D0000
#define PyObject_GetOptionalAttr _PyObject_LookupAttr
#endif

/* NULL, with no error, if there is none. It calls no `__getattribute__` or `__getattr__`. */
static inline PyObject *awaitsan_plain_attribute(PyObject *owner, PyObject *name) {
    PyObject *value;
    if (Py_TYPE(owner)->tp_getattro == PyObject_GenericGetAttr) {
        (void)PyObject_GetOptionalAttr(owner, name, &value);  /* which spares making the error */
    }
    else {
        value = PyObject_GenericGetAttr(owner, name);
    }
    if (value == NULL) {
        PyErr_Clear();
    }
    return value;
}

/* Every event loop enters a context for each step and each callback, which the thread's state counts. */
static inline Py_ssize_t awaitsan_step_version(void) {
    PyThreadState *thread = PyThreadState_Get();
    return (Py_ssize_t)(((thread->id << 40) + thread->context_ver) & PY_SSIZE_T_MAX);
}

static inline PyObject *awaitsan_own_value(PyObject *owner, PyObject *name, PyObject *fallback) {
    PyObject *inherited = _PyType_Lookup(Py_TYPE(owner), name), *value;
    if (inherited != NULL && Py_TYPE(inherited)->tp_descr_get != NULL) {
        return Py_NewRef(fallback);
    }
    /* Not through __dict__, which would make every later access to this object slower. */
    value = awaitsan_plain_attribute(owner, name);
    if (value != NULL && value != inherited) {
        return value;
    }
    Py_XDECREF(value);
    return Py_NewRef(fallback);
}

static inline PyObject *awaitsan_slot_value(PyObject *owner, PyObject *name, PyObject *fallback) {
    PyObject *value = awaitsan_plain_attribute(owner, name);
    return value == NULL ? Py_NewRef(fallback) : value;
}

static inline PyObject *awaitsan_handled_error(void) {
    PyObject *error = PyErr_GetHandledException();
    return error == NULL ? Py_NewRef(Py_None) : error;
}

static inline PyObject *awaitsan_value_in(PyObject *variable) {
    PyObject *value;
    return PyContextVar_Get(variable, Py_None, &value) < 0 ? NULL : value;
}

static inline int awaitsan_has_only_plain_keys(PyObject *table) {
    Py_ssize_t position = 0;
    PyObject *key;
    while (PyDict_Next(table, &position, &key, NULL)) {
        if (!PyUnicode_CheckExact(key) && !PyLong_CheckExact(key)) {
            return 0;
        }
    }
    return 1;
}

static int awaitsan_add_referent(PyObject *referent, void *found) {
    return PyList_Append((PyObject *)found, referent);
}

static inline PyObject *awaitsan_referents(PyObject *owner) {
    PyObject *found = PyList_New(0);
    traverseproc traverse = PyObject_IS_GC(owner) ? Py_TYPE(owner)->tp_traverse : NULL;
    if (found != NULL && traverse != NULL && traverse(owner, awaitsan_add_referent, found) < 0) {
        Py_CLEAR(found);
    }
    return found;
}

static inline PyObject *awaitsan_program_frame(void) {
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    return Py_NewRef(frame == NULL ? Py_None : frame);
}

static inline PyObject *awaitsan_caller_of(PyObject *frame) {
    PyObject *caller = (PyObject *)PyFrame_GetBack((PyFrameObject *)frame);
    return caller != NULL || PyErr_Occurred() ? caller : Py_NewRef(Py_None);
}

static inline PyObject *awaitsan_last_constant(PyObject *code) {
    PyObject *constants = ((PyCodeObject *)code)->co_consts;
    Py_ssize_t count = PyTuple_GET_SIZE(constants);
    return Py_NewRef(count == 0 ? Py_None : PyTuple_GET_ITEM(constants, count - 1));
}

static inline PyObject *awaitsan_class_value(PyObject *kind, PyObject *name, PyObject *fallback) {
    PyObject *value = _PyType_Lookup((PyTypeObject *)kind, name);
    return Py_NewRef(value == NULL ? fallback : value);
}

static inline PyObject *awaitsan_class_with(PyObject *kind, PyObject *name) {
    PyObject *bases = ((PyTypeObject *)kind)->tp_mro;
    for (Py_ssize_t index = 0; bases != NULL && index < PyTuple_GET_SIZE(bases); index++) {
        PyObject *base = PyTuple_GET_ITEM(bases, index), *names = PyType_GetDict((PyTypeObject *)base);
        int has_it = names == NULL ? 0 : PyDict_Contains(names, name);
        Py_XDECREF(names);
        if (has_it) {
            return has_it < 0 ? NULL : Py_NewRef(base);
        }
    }
    return Py_NewRef(Py_None);
}

static inline void awaitsan_make_no_sequence(PyObject *kind) {
    if (((PyTypeObject *)kind)->tp_as_sequence != NULL) {
        ((PyTypeObject *)kind)->tp_as_sequence->sq_item = NULL;
    }
}

#ifdef MS_WINDOWS
#define awaitsan_hasten_sigterm(seconds) ((void)(seconds))
#define awaitsan_is_sigterm_taken() 0
#else
#include <signal.h>

static volatile sig_atomic_t awaitsan_seconds_to_live;
static pid_t awaitsan_hastened;

static void awaitsan_die(void) {
    PyOS_setsig(SIGTERM, SIG_DFL);
    kill(getpid(), SIGTERM);
}

static void awaitsan_on_alarm(int number) {
    if (--awaitsan_seconds_to_live > 0) {
        alarm(1);
    }
    else {
        awaitsan_die();
    }
}

/* It may take the program's alarm, since a plain run would be dead by now. */
static void awaitsan_on_sigterm(int number) {
    int error = errno;
    if (getpid() != awaitsan_hastened) {
        awaitsan_die();
    }
    else if (PyOS_setsig(SIGALRM, awaitsan_on_alarm) != awaitsan_on_alarm) {
        alarm(1);
    }
    PyErr_SetInterruptEx(number);
    errno = error;
}

static inline void awaitsan_hasten_sigterm(int seconds) {
    awaitsan_seconds_to_live = seconds;
    awaitsan_hastened = getpid();
    PyOS_setsig(SIGTERM, awaitsan_on_sigterm);
}

static inline int awaitsan_is_sigterm_taken(void) {
    PyOS_sighandler_t action = PyOS_getsig(SIGTERM);
    return action != SIG_DFL && action != awaitsan_on_sigterm;
}
#endif

#define awaitsan_bases_of(kind) (((PyTypeObject *)(kind))->tp_mro ? Py_NewRef(((PyTypeObject *)(kind))->tp_mro) : PyTuple_New(0))
#define awaitsan_is_subclass(kind, base) PyType_IsSubtype((PyTypeObject *)(kind), (PyTypeObject *)(base))
#define awaitsan_is_descriptor(value) (Py_TYPE(value)->tp_descr_get != NULL)
#define awaitsan_code_in(frame) ((PyObject *)PyFrame_GetCode((PyFrameObject *)(frame)))
#define awaitsan_flags_of(code) (((PyCodeObject *)(code))->co_flags)
#define awaitsan_is_compiled() 1
#define awaitsan_identity_of(value) PyComplex_FromDoubles(0, (double)(Py_ssize_t)(value))
#define awaitsan_is_identity_of(token, value) \
    (PyComplex_CheckExact(token) && ((PyComplexObject *)(token))->cval.imag == (double)(Py_ssize_t)(value))
#define awaitsan_name_of_class(kind) PyType_GetName((PyTypeObject *)(kind))
static inline int awaitsan_has_weak_list(PyObject *kind) {
    PyTypeObject *type = (PyTypeObject *)kind;
    return type->tp_weaklistoffset != 0 && (type->tp_flags & Py_TPFLAGS_BASETYPE || type->tp_finalize == NULL);
}

#define awaitsan_is_unshared(value) (Py_REFCNT(value) == 1)
#define awaitsan_has_one_holder(value) (Py_REFCNT(value) <= 2)
#define awaitsan_thread_version() ((Py_ssize_t)PyThreadState_Get()->id)
#define awaitsan_address_of(target) ((Py_ssize_t)(target))
#define awaitsan_offset_in(frame) PyFrame_GetLasti((PyFrameObject *)(frame))
#define awaitsan_refers_to(reference, target) (((PyWeakReference *)(reference))->wr_object == (target))
