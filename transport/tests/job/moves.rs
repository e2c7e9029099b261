//! Safe code that would leave an endpoint's borrowed buffers behind.

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use shmlink::{Endpoint, Error, Rank};

use crate::fresh_name;

const IN_CHILD: &str = "MOVES_THE_ENDPOINT";

#[test]
fn to_swap_a_shared_endpoint_ends_the_process() -> Result<(), Error> {
    if env::var_os(IN_CHILD).is_some() {
        let [first, mut second] =
            [(); 2].map(|()| Endpoint::join(&fresh_name(), Rank(0), 1).unwrap());
        let shared = first.share();
        return shared.with(|own| {
            std::mem::swap(own, &mut second);
            Ok(())
        });
    }
    let mut child = Command::new("sh");
    child.args(["-c", r#"ulimit -c 0; exec "$@""#, "sh"]).arg(env::current_exe().unwrap());
    child.args(["--nocapture", "--exact", std::thread::current().name().unwrap()]);
    let output = child.env(IN_CHILD, "1").output().unwrap();
    assert_eq!(output.status.signal(), Some(6));
    assert!(String::from_utf8_lossy(&output.stderr).contains("was moved away"));
    Ok(())
}
