//! Control variables, which are the transport's settings.

use std::ffi::{c_char, c_int, c_uint, c_ulonglong};
use std::time::Duration;

use shmlink::config::{SETTINGS, Setting, SettingValue, Settings};

use super::{Tools, give_index, give_len, item, offer, offer_name, offer_text, tools, typed};
use crate::abi;
use crate::args::{Address, In, Out};
use crate::error::{Result, error, require};

/// The one enumeration, which names the values of a switch.
const SWITCH: usize = 0x800;
const POSITIONS: [&str; 2] = ["off", "on"];
/// The room that a variable of characters needs, which is that of a path.
const TEXT_BYTES: c_int = libc::PATH_MAX;

/// A value of the type that `setting` has.
fn example(setting: &Setting) -> SettingValue {
    (setting.value)(&Settings::default())
}

impl Tools {
    fn control(&self, handle: usize) -> Result<&'static Setting> {
        let setting = self.controls.get(&handle).map(|&index| &SETTINGS[index]);
        setting.ok_or_else(|| error!(T_ERR_INVALID_HANDLE, "{handle:#x} is no control variable"))
    }
}

pub fn t_cvar_get_num(count: Out<c_int>) -> Result {
    give_len(SETTINGS.len(), count)
}

pub fn t_cvar_get_index(name: In<c_char>, index: Out<c_int>) -> Result {
    give_index(SETTINGS.iter().map(|setting| setting.name), name, index)
}

pub fn t_cvar_get_info(
    index: c_int,
    name: Out<c_char>,
    name_len: Out<c_int>,
    verbosity: Out<c_int>,
    datatype: Out<abi::Datatype>,
    enumeration: Out<usize>,
    text: Out<c_char>,
    text_len: Out<c_int>,
    binding: Out<c_int>,
    scope: Out<c_int>,
) -> Result {
    let setting = item(SETTINGS, index)?;
    let (its_type, unit) = match example(setting) {
        SettingValue::Count(_) => (abi::UNSIGNED, ""),
        SettingValue::Bytes(_) => (abi::UNSIGNED_LONG_LONG, " It is in bytes."),
        SettingValue::Time(_) => (abi::DOUBLE, " It is in seconds."),
        SettingValue::Switch(_) => (abi::INT, ""),
        SettingValue::Text(_) => (abi::CHAR, ""),
    };
    offer_name(setting.name, name, name_len);
    offer_text(&format!("{}{unit}", setting.meaning), text, text_len);
    offer(verbosity, abi::T_VERBOSITY_TUNER_BASIC);
    offer(datatype, its_type);
    offer(enumeration, if its_type == abi::INT { SWITCH } else { 0 });
    offer(binding, abi::T_BIND_NO_OBJECT);
    let is_fixed = tools()?.in_force.is_some();
    offer(scope, if is_fixed { abi::T_SCOPE_READONLY } else { abi::T_SCOPE_LOCAL });
    Ok(())
}

pub fn t_cvar_handle_alloc(index: c_int, _: Address, out: Out<usize>, count: Out<c_int>) -> Result {
    let is_text = matches!(example(item(SETTINGS, index)?), SettingValue::Text(_));
    out.check().and_then(|()| count.set(if is_text { TEXT_BYTES } else { 1 }))?;
    let mut tools = tools()?;
    let handle = tools.new_handle();
    tools.controls.insert(handle, index as usize);
    out.set(handle)
}

pub fn t_cvar_handle_free(handle: Out<usize>) -> Result {
    let mut tools = tools()?;
    tools.control(handle.get()?)?;
    tools.controls.remove(&handle.get()?);
    handle.set(0)
}

pub fn t_cvar_read(handle: usize, buffer: Address) -> Result {
    let tools = tools()?;
    let setting = tools.control(handle)?;
    let resolve = || tools.written.clone().with_mpi_rules().resolve();
    match (setting.value)(&tools.in_force.clone().map_or_else(resolve, Ok)?) {
        SettingValue::Count(count) => typed::<c_uint>(buffer).set(count),
        SettingValue::Bytes(bytes) => typed::<c_ulonglong>(buffer).set(bytes),
        SettingValue::Time(time) => typed(buffer).set(time.as_secs_f64()),
        SettingValue::Switch(is_on) => typed(buffer).set(c_int::from(is_on)),
        SettingValue::Text(text) => typed(buffer).set_text(text.as_bytes(), TEXT_BYTES).map(drop),
    }
}

pub fn t_cvar_write(handle: usize, buffer: Address) -> Result {
    let mut tools = tools()?;
    let setting = tools.control(handle)?;
    require!(tools.in_force.is_none(), T_ERR_CVAR_SET_NEVER, "the endpoint has started");
    let text = match example(setting) {
        SettingValue::Count(_) => Some(typed::<c_uint>(buffer).get()?.to_string()),
        SettingValue::Bytes(_) => Some(typed::<c_ulonglong>(buffer).get()?.to_string()),
        SettingValue::Time(_) => Duration::try_from_secs_f64(typed(buffer).get()?)
            .ok()
            .map(|time| format!("{}s {}ns", time.as_secs(), time.subsec_nanos())),
        SettingValue::Switch(_) => Some(typed::<c_int>(buffer).get()?.to_string()),
        SettingValue::Text(_) => String::from_utf8(In::from(typed(buffer)).text()?.into()).ok(),
    };
    let written = text.and_then(|text| tools.written.clone().set(setting.name, text).ok());
    tools.written = written.ok_or_else(|| error!(T_ERR_INVALID, "the value is not allowed"))?;
    Ok(())
}

fn check_enumeration(handle: usize) -> Result {
    tools().map(drop)?;
    require!(handle == SWITCH, T_ERR_INVALID_HANDLE, "{handle:#x} is no enumeration");
    Ok(())
}

pub fn t_enum_get_info(
    handle: usize,
    count: Out<c_int>,
    name: Out<c_char>,
    name_len: Out<c_int>,
) -> Result {
    check_enumeration(handle)?;
    offer(count, POSITIONS.len() as c_int);
    offer_name("switch", name, name_len);
    Ok(())
}

pub fn t_enum_get_item(
    handle: usize,
    index: c_int,
    value: Out<c_int>,
    name: Out<c_char>,
    name_len: Out<c_int>,
) -> Result {
    check_enumeration(handle)?;
    offer_text(item(&POSITIONS, index)?, name, name_len);
    offer(value, index);
    Ok(())
}
