//! UCX's context, and the settings that it is made with.

use std::ffi::CString;
use std::{env, fs, ptr};

use super::ucp::{ContextParams, Handle, Ucp, VERSION};

/// UCX's settings, each unless its variable `UCX_<NAME>` is set.
const SETTINGS: &[(&str, &str)] = &[
    // Ranks on one machine have their own shared memory.
    ("TLS", "^sm,self"),
    // A packet is copied out within the call, so no memory needs to be registered or hooked.
    ("ZCOPY_THRESH", "inf"),
    ("RNDV_THRESH", "inf"),
    ("TCP_TX_SEG_SIZE", "129k"),
    ("TCP_RX_SEG_SIZE", "129k"),
    // A host that does not answer must not hold up the others.
    ("TCP_CONN_NB", "y"),
    // The control connection decides when a peer is lost.
    ("KEEPALIVE_INTERVAL", "inf"),
    ("TCP_KEEPIDLE", "inf"),
];

/// Before this release UCX knows a transport's settings only without their prefix, and from it on
/// only with it. Most releases accept the other spelling, and ignore it.
const FIRST_WITH_PREFIXES: (u32, u32) = (1, 17);

/// A context whose TCP uses `interface` alone. An error is a text for people.
pub(super) fn new_context(ucp: &Ucp, interface: &str) -> Result<Handle, String> {
    let rdma = rdma_ports();
    let devices = [&[interface.to_owned()], &rdma[..]].concat().join(",");
    let mut settings = [SETTINGS, &[("NET_DEVICES", &devices)]].concat();
    // A port that is down, or that this UCX has no driver for, is no mistake of the user's.
    settings.extend((!rdma.is_empty()).then_some(("WARN_INVALID_CONFIG", "n")));
    settings.retain(|(name, _)| env::var_os(format!("UCX_{name}")).is_none());
    let has_prefixes = ucp.version() >= FIRST_WITH_PREFIXES;

    let (mut config, mut context) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the texts end with zeros, and `config` is used between its reading and its release.
    unsafe {
        let read = (ucp.ucp_config_read)(ptr::null(), ptr::null(), &mut config);
        ucp.check("read its settings", read)?;
        let made = settings.into_iter().try_for_each(|(name, value)| {
            let name = if has_prefixes { name } else { name.trim_start_matches("TCP_") };
            let [name, value] = [name, value].map(|text| CString::new(text).expect("no zeros"));
            let modified = (ucp.ucp_config_modify)(config, name.as_ptr(), value.as_ptr());
            ucp.check("take a setting", modified)
        });
        let made = made.and_then(|()| {
            let (params, (major, minor)) = (&ContextParams::USED, VERSION);
            ucp.check("start", (ucp.ucp_init_version)(major, minor, params, config, &mut context))
        });
        (ucp.ucp_config_release)(config);
        made.map(|()| context)
    }
}

/// As UCX names them. It has one list for all network devices, so these must be on it too.
fn rdma_ports() -> Vec<String> {
    let names_in = |folder: String| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok())
    };
    let ports_of = |device: String| {
        names_in(format!("/sys/class/infiniband/{device}/ports"))
            .map(move |port| format!("{device}:{port}"))
    };
    names_in("/sys/class/infiniband".to_owned()).flat_map(ports_of).collect()
}
