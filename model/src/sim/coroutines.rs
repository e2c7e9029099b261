//! A stack for each task, so that all can share one real thread.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ptr;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use crate::kernel::TaskId;

/// Only the pages that are used cost anything, and an overflow is a bare SIGSEGV.
const STACK_BYTES: usize = 2 << 20;

/// All that a task does.
pub(super) type Body = Box<dyn FnOnce()>;

thread_local! {
    /// That of the running task, and null between tasks.
    static YIELDER: Cell<*const Yielder<(), ()>> = const { Cell::new(ptr::null()) };
    /// Mapping a stack, and faulting it in, would take longer than a short run does.
    static STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// Runs the task that `next` names until it switches or ends, and so on until there is none. A task
/// that has yet to start comes with its body.
pub(super) fn run(mut next: impl FnMut() -> Option<(TaskId, Option<Body>)>) {
    // A bug of the simulator's leaks the other tasks, whose destructors could only add to it.
    let mut tasks = ManuallyDrop::new(Vec::new());
    while let Some((TaskId(task), body)) = next() {
        if let Some(body) = body {
            let len = tasks.len().max(task + 1);
            tasks.resize_with(len, || None);
            tasks[task] = Some(start(body));
        }
        let result = tasks[task].as_mut().expect("only unfinished tasks run").resume(());
        YIELDER.set(ptr::null());
        if let CoroutineResult::Return(()) = result {
            let stack = tasks[task].take().map(Coroutine::into_stack);
            STACKS.with_borrow_mut(|stacks| stacks.extend(stack));
        }
    }
    drop(ManuallyDrop::into_inner(tasks));
}

fn start(body: Body) -> Coroutine<(), (), ()> {
    let stack = STACKS.with_borrow_mut(Vec::pop);
    let stack = stack.map_or_else(|| DefaultStack::new(STACK_BYTES), Ok);
    Coroutine::with_stack(stack.expect("there is no memory for a task's stack"), |yielder, ()| {
        YIELDER.set(yielder);
        body();
    })
}

/// Suspends the running task, until [`run`] is told its name again.
pub(super) fn switch() {
    let yielder = YIELDER.get();
    // SAFETY: a pointer that is not null was set by the running task, on whose stack the yielder
    // lives until that task ends.
    unsafe { yielder.as_ref() }.expect("only a task switches").suspend(());
    YIELDER.set(yielder);
}
