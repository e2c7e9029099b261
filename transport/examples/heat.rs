//! Heat spreads over a square plate whose top edge is hot. Each rank computes a band of rows, and
//! swaps its outer rows with its neighbours at every step, while it computes the inner ones. Rank 0
//! then computes the whole plate alone, and the two results must agree to the last bit.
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

    fn inner_rows(&self) -> &[f64] {
        &self.cells[self.width..self.cells.len() - self.width]
    }

    /// One step. The rows that need nothing from the neighbours are computed while the others travel.
    fn step(
        &mut self,
        endpoint: &mut Endpoint,
        neighbours: [Option<Rank>; 2],
    ) -> Result<(), shmlink::Error> {
        let Self { width, cells, next } = self;
        let (width, end) = (*width, cells.len() - *width);
        let (upper_border, rest) = cells.split_at_mut(width);
        let (rows, lower_border) = rest.split_at_mut(end - width);
        let sides = [(&rows[..width], upper_border), (&rows[rows.len() - width..], lower_border)];
        endpoint.scope(|scope| {
            for (neighbour, (edge, border)) in neighbours.into_iter().zip(sides) {
                if let Some(neighbour) = neighbour {
                    scope.irecv_into(neighbour, HALO, cast_slice_mut(border))?;
                    scope.isend(neighbour, HALO, cast_slice(edge))?;
                }
            }
            relax(width, rows, &mut next[width..end]);
            Ok(())
        })?;
        for around in [0..3 * width, end - 2 * width..end + width] {
            relax(width, &cells[around.clone()], &mut next[around]);
        }
        std::mem::swap(cells, next);
        Ok(())
    }
}

/// Each cell but the outermost takes the mean of its four neighbours.
fn relax(width: usize, cells: &[f64], next: &mut [f64]) {
    for start in (width..cells.len() - width).step_by(width) {
        for at in start + 1..start + width - 1 {
            next[at] =
                (cells[at - width] + cells[at + width] + cells[at - 1] + cells[at + 1]) / 4.0;
        }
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
    let mut band = Band::new(side, me * side / size..(me + 1) * side / size);
    let neighbours = [me.checked_sub(1), Some(me + 1).filter(|&below| below < size)];
    for _ in 0..steps {
        band.step(&mut endpoint, neighbours.map(|rank| Some(Rank(rank? as u32))))?;
    }

    let bands = endpoint.world().all_gather(&mut endpoint, cast_slice(band.inner_rows()))?;
    endpoint.finalize()?;
    if me == 0 {
        let mut whole = Band::new(side, 0..side);
        for _ in 0..steps {
            relax(whole.width, &whole.cells, &mut whole.next);
            std::mem::swap(&mut whole.cells, &mut whole.next);
        }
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
