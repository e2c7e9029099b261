//! Heat spreads over a square plate whose top edge is hot. Each rank computes a band of rows, and
//! swaps its outer rows with its neighbours at every step. Rank 0 then computes the whole plate
//! alone, and the two results must agree to the last bit.
//!
//! ```text
//! cargo build --release --example heat
//! shmlink launch -n 4 target/release/examples/heat [SIDE [STEPS]]
//! ```

use std::error::Error;
use std::ops::Range;
use std::process::ExitCode;

use bytemuck::{cast_slice, cast_slice_mut};
use shmlink::{Endpoint, Rank, Tag};

const USAGE: &str = "usage: heat [SIDE [STEPS]], both whole numbers";
const HALO: Tag = Tag(0);
const HOT: f64 = 100.0;
const MAX_SIDE: usize = 8192;

/// Some rows of the plate, with a border of one cell all round.
struct Band {
    width: usize,
    cells: Vec<f64>,
    next: Vec<f64>,
}

impl Band {
    fn new(side: usize, rows: Range<usize>) -> Self {
        let width = side + 2;
        let mut cells = vec![0.0; (rows.len() + 2) * width];
        if rows.start == 0 {
            cells[..width].fill(HOT);
        }
        Self { width, next: cells.clone(), cells }
    }

    /// Row 0 is the upper border.
    fn row(&mut self, index: usize) -> &mut [f64] {
        &mut self.cells[index * self.width..][..self.width]
    }

    fn inner_rows(&self) -> &[f64] {
        &self.cells[self.width..self.cells.len() - self.width]
    }

    /// Each cell takes the mean of its four neighbours.
    fn step(&mut self) {
        let Self { width, cells, next } = self;
        for start in (*width..cells.len() - *width).step_by(*width) {
            for at in start + 1..start + *width - 1 {
                next[at] =
                    (cells[at - *width] + cells[at + *width] + cells[at - 1] + cells[at + 1]) / 4.0;
            }
        }
        std::mem::swap(cells, next);
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut numbers = std::env::args().skip(1).map(|word| word.trim().parse::<usize>());
    let mut number = |default| numbers.next().unwrap_or(Ok(default)).map_err(|_| USAGE);
    let (side, steps) = (number(200)?, number(1000)?);

    let mut endpoint = Endpoint::init()?;
    let (me, size) = (endpoint.rank().0 as usize, endpoint.size() as usize);
    if !(size..=MAX_SIDE).contains(&side) {
        return Err(format!("for {size} ranks the side must be from {size} to {MAX_SIDE}").into());
    }
    let rows = me * side / size..(me + 1) * side / size;
    let (mut band, last) = (Band::new(side, rows.clone()), rows.len());
    // Each neighbour, with the row that it needs and the border that it supplies.
    let above = me.checked_sub(1).map(|rank| (Rank(rank as u32), 1, 0));
    let below = (me + 1 < size).then_some((Rank(me as u32 + 1), last, last + 1));

    for _ in 0..steps {
        for (neighbour, edge, _) in above.into_iter().chain(below) {
            endpoint.send(neighbour, HALO, cast_slice(band.row(edge)))?;
        }
        for (neighbour, _, border) in above.into_iter().chain(below) {
            endpoint.recv_into(neighbour, HALO, cast_slice_mut(band.row(border)))?;
        }
        band.step();
    }

    let bands = endpoint.world().all_gather(&mut endpoint, cast_slice(band.inner_rows()))?;
    endpoint.finalize()?;
    if me == 0 {
        let mut whole = Band::new(side, 0..side);
        (0..steps).for_each(|_| whole.step());
        if bands.concat() != cast_slice::<_, u8>(whole.inner_rows()) {
            return Err("the result differs from the serial one".into());
        }
        let mean = whole.inner_rows().iter().sum::<f64>() / (side * side) as f64;
        println!("{size} ranks: mean {mean:.6} after {steps} steps, equal to the serial result");
    }
    Ok(())
}

fn main() -> ExitCode {
    let outcome = run().inspect_err(|error| eprintln!("heat: {error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
