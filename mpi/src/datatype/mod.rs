//! Datatypes. A message is the bytes of its items, packed, with no trace of their types.
//!
//! | file | job |
//! | --- | --- |
//! | `layout` | where an item's bytes lie |
//! | `cursor`, `copy` | the walk over those bytes, and the loops that pack them |
//! | `signature` | the walk over their basic types |
//! | `kernels`, `floats`, `long_double.c` | the predefined operators, for each basic type |
//! | `predefined`, `unnamed` | the types of C, C++ and Fortran |
//! | `handles` | the table of those, and of the types that the program has made |
//! | `data` | so many items at an address, and their packing |
//! | `external` | their conversion to and from `external32` |
//! | `staging` | packed bytes that the transport borrows |
//! | `side` | the buffers of a collective call, as one slice |
//! | `stored` | the order of the data, and its layout in a file |

mod copy;
mod cursor;
mod data;
mod external;
mod floats;
mod handles;
mod kernels;
mod layout;
mod predefined;
mod side;
mod signature;
mod staging;
mod stored;
pub mod unnamed;

pub use cursor::Cursor;
pub use data::{Basic, Data};
pub use external::External;
pub use handles::{Contents, Datatype, Pinned};
pub use kernels::Kernel;
pub use layout::{Layout, Part};
pub use side::{Lent, Side};
pub use signature::Signature;
pub use staging::Staging;
pub use stored::Order;
