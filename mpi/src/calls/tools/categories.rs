//! Categories: one for each topic of the settings, and one for the counters.

use std::ffi::{c_char, c_int};
use std::ops::Range;
use std::sync::LazyLock;

use shmlink::config::SETTINGS;

use super::performance::VARIABLES;
use super::{give_index, give_len, item, offer, offer_name, offer_text, tools};
use crate::args::{In, Out};
use crate::error::{Result, require};

struct Category {
    name: &'static str,
    meaning: &'static str,
    /// The indices of its control variables.
    controls: Range<c_int>,
    /// Those of its performance variables.
    counters: Range<c_int>,
}

static CATEGORIES: LazyLock<Vec<Category>> = LazyLock::new(|| {
    let mut end = 0;
    let topics = SETTINGS.chunk_by(|a, b| a.topic == b.topic).map(|rows| {
        let ((name, meaning), start) = (rows[0].topic, end);
        end += rows.len() as c_int;
        Category { name, meaning, controls: start..end, counters: 0..0 }
    });
    let traffic = Category {
        name: "traffic",
        meaning: "What has passed between this process and the ranks of its job.",
        controls: 0..0,
        counters: 0..VARIABLES.len() as c_int,
    };
    topics.chain([traffic]).collect()
});

fn give_members(members: Range<c_int>, room: c_int, out: Out<c_int>) -> Result {
    require!(room >= 0, T_ERR_INVALID, "{room} is not a length");
    out.fill(members.take(room as usize))
}

pub fn t_category_get_num(count: Out<c_int>) -> Result {
    give_len(CATEGORIES.len(), count)
}

pub fn t_category_get_index(name: In<c_char>, index: Out<c_int>) -> Result {
    give_index(CATEGORIES.iter().map(|category| category.name), name, index)
}

pub fn t_category_get_info(
    index: c_int,
    name: Out<c_char>,
    name_len: Out<c_int>,
    text: Out<c_char>,
    text_len: Out<c_int>,
    controls: Out<c_int>,
    counters: Out<c_int>,
    categories: Out<c_int>,
) -> Result {
    let category = item(&CATEGORIES, index)?;
    offer_name(category.name, name, name_len);
    offer_text(category.meaning, text, text_len);
    offer(controls, category.controls.len() as c_int);
    offer(counters, category.counters.len() as c_int);
    offer(categories, 0);
    Ok(())
}

pub fn t_category_get_cvars(index: c_int, room: c_int, out: Out<c_int>) -> Result {
    give_members(item(&CATEGORIES, index)?.controls.clone(), room, out)
}

pub fn t_category_get_pvars(index: c_int, room: c_int, out: Out<c_int>) -> Result {
    give_members(item(&CATEGORIES, index)?.counters.clone(), room, out)
}

pub fn t_category_get_categories(index: c_int, room: c_int, out: Out<c_int>) -> Result {
    item(&CATEGORIES, index).and_then(|_| give_members(0..0, room, out))
}

pub use t_category_get_categories as t_category_get_events;

pub fn t_category_get_num_events(index: c_int, count: Out<c_int>) -> Result {
    item(&CATEGORIES, index).and_then(|_| count.set(0))
}

/// They never change.
pub fn t_category_changed(stamp: Out<c_int>) -> Result {
    tools().and_then(|_| stamp.set(0))
}
