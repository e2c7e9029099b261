//! Where a Python program is, if this process is one. The interpreter's stable ABI tells.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::LazyLock;

use shmlink_judge::finding::Place;

type Object = *mut c_void;

macro_rules! interpreter {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Interpreter {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        static INTERPRETER: LazyLock<Option<Interpreter>> = LazyLock::new(|| {
            Some(Interpreter { $($name: find(concat!(stringify!($name), "\0"))?,)* })
        });
    };
}

interpreter! {
    Py_IsInitialized: fn() -> c_int;
    Py_DecRef: fn(Object);
    PyGILState_Ensure: fn() -> c_int;
    PyGILState_Release: fn(c_int);
    PyEval_GetFrame: fn() -> Object;
    PyFrame_GetLineNumber: fn(Object) -> c_int;
    PyFrame_GetCode: fn(Object) -> Object;
    PyObject_GetAttrString: fn(Object, *const c_char) -> Object;
    PyUnicode_AsUTF8AndSize: fn(Object, *mut isize) -> *const c_char;
    PyErr_Fetch: fn(&mut Object, &mut Object, &mut Object);
    PyErr_Restore: fn(Object, Object, Object);
    PyInterpreterState_Main: fn() -> Object;
    PyInterpreterState_ThreadHead: fn(Object) -> Object;
    PyThreadState_Next: fn(Object) -> Object;
}

/// `F` is the type of a pointer to the function with that name, which ends in a zero.
fn find<F>(name: &str) -> Option<F> {
    // SAFETY: the name ends in a zero.
    let function = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr().cast()) };
    // SAFETY: `F` is as Python's headers declare the function.
    (!function.is_null()).then(|| unsafe { std::mem::transmute_copy(&function) })
}

/// Runs `look` under the interpreter's lock, which mpi4py releases around its calls.
fn with_interpreter<T>(look: impl FnOnce(&Interpreter) -> Option<T>) -> Option<T> {
    // SAFETY: it may be called at any time.
    let python = INTERPRETER.as_ref().filter(|it| unsafe { (it.Py_IsInitialized)() } != 0)?;
    let [mut kind, mut value, mut trace] = [std::ptr::null_mut(); 3];
    // SAFETY: the interpreter runs. The lock and any pending exception are left as they were found.
    unsafe {
        let state = (python.PyGILState_Ensure)();
        (python.PyErr_Fetch)(&mut kind, &mut value, &mut trace);
        let seen = look(python);
        (python.PyErr_Restore)(kind, value, trace);
        (python.PyGILState_Release)(state);
        seen
    }
}

pub fn place() -> Option<Place> {
    let some = |object: Object| (!object.is_null()).then_some(object);
    // SAFETY: the lock is held. The frame keeps its code alive, and that its file's name.
    with_interpreter(|python| unsafe {
        let frame = some((python.PyEval_GetFrame)())?;
        let code = (python.PyFrame_GetCode)(frame);
        (python.Py_DecRef)(code);
        let name = some((python.PyObject_GetAttrString)(code, c"co_filename".as_ptr()))?;
        (python.Py_DecRef)(name);
        let text = (python.PyUnicode_AsUTF8AndSize)(name, std::ptr::null_mut());
        let file = CStr::from_ptr(some(text.cast_mut().cast())?.cast()).to_string_lossy().into();
        Some(Place::Source { file, line: (python.PyFrame_GetLineNumber)(frame) as u32 })
    })
}

/// Whether more than one thread runs Python. Those of numpy's libraries do not.
pub fn has_threads() -> Option<bool> {
    // SAFETY: the lock is held, and this thread has a state, so the list has a head.
    with_interpreter(|python| unsafe {
        let first = (python.PyInterpreterState_ThreadHead)((python.PyInterpreterState_Main)());
        Some(!(python.PyThreadState_Next)(first).is_null())
    })
}
