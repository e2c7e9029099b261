//! What the process can tell about the program that it runs.
//!
//! | file | job |
//! | --- | --- |
//! | `stack` | the program's frames on this thread's stack |
//! | `heap` | the blocks that it has from `malloc` |
//! | `object` | an executable or a library, and its lines of source |
//! | `variables`, `types` | the variables of C and C++, from their debugging information |
//! | `python` | the interpreter's frame and threads |

pub mod heap;
pub mod object;
pub mod python;
pub mod stack;
pub mod types;
pub mod variables;
