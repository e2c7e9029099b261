//! Events and their sources. A library may have any number of these, and this one has none. So no
//! index, name or handle of one is valid.

use std::ffi::{c_char, c_int};

use super::{give_len, tools};
use crate::abi::{Datatype, Info};
use crate::args::{Address, In, Out};
use crate::error::{Result, error};

pub fn t_event_get_num(count: Out<c_int>) -> Result {
    give_len(0, count)
}

pub use t_event_get_num as t_source_get_num;

macro_rules! refuse {
    ($class:ident: $($name:ident($($type:ty),*);)*) => {$(
        pub fn $name($(_: $type),*) -> Result {
            tools().and(Err(error!($class, "there are no events")))
        }
    )*};
}

type Text = Out<c_char>;
type Int = Out<c_int>;

refuse! { T_ERR_INVALID_NAME:
    t_event_get_index(In<c_char>, Int);
}

refuse! { T_ERR_INVALID_INDEX:
    t_event_get_info(
        c_int, Text, Int, Int, Out<Datatype>, Out<isize>, Int, Out<usize>, Out<Info>, Text, Int, Int
    );
    t_event_handle_alloc(c_int, Address, Info, Out<usize>);
    t_source_get_info(c_int, Text, Int, Text, Int, Int, Out<i64>, Out<i64>, Out<Info>);
    t_source_get_timestamp(c_int, Out<i64>);
}

refuse! { T_ERR_INVALID_HANDLE:
    t_event_callback_get_info(usize, c_int, Out<Info>);
    t_event_callback_set_info(usize, c_int, Info);
    t_event_copy(usize, Address);
    t_event_get_source(usize, Int);
    t_event_get_timestamp(usize, Out<i64>);
    t_event_handle_free(usize, Address, usize);
    t_event_handle_get_info(usize, Out<Info>);
    t_event_handle_set_info(usize, Info);
    t_event_read(usize, c_int, Address);
    t_event_register_callback(usize, c_int, Info, Address, usize);
    t_event_set_dropped_handler(usize, usize);
}
