//! The least that a rank can do, for timing a launcher: `shmlink launch -n 64 .../empty`.

fn main() -> Result<(), shmlink::Error> {
    shmlink::Endpoint::init()?.finalize()
}
