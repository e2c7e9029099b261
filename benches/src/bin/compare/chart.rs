//! The README's chart: how much longer each peer takes than shmlink.

use std::path::Path;

use plotters::prelude::*;
use shmlink::config::show_bytes;
use shmlink_benches::Contestant::{self, Shmlink, UnixSocket};
use shmlink_harness::perf::Failure;

use crate::figures::{Case, Figures, Measure};

/// Tells the lines apart for most kinds of colour blindness.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 0, 0),
    RGBColor(0, 114, 178),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
];
const FONT: &str = "sans-serif";

pub(crate) fn draw(
    parts: &[(String, Figures)],
    sizes: &[usize],
    path: &Path,
) -> Result<(), Failure> {
    let page = SVGBackend::new(path, (1000, 330 * parts.len() as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let measures = [(Measure::Latency, "Latency"), (Measure::Bandwidth, "Streaming")];
    let panels = parts.iter().flat_map(|part| measures.map(|measure| (part, measure)));
    for (area, ((name, figures), (measure, title))) in
        page.split_evenly((parts.len(), 2)).iter().zip(panels)
    {
        let mut chart = ChartBuilder::on(area)
            .caption(format!("{title}: {name}"), (FONT, 19))
            .margin(12)
            .margin_right(26)
            .x_label_area_size(24)
            .y_label_area_size(56)
            .build_cartesian_2d(
                0..sizes.len() - 1,
                (0.5..60.0).log_scale().with_key_points(vec![0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0]),
            )?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .y_desc("time, as a multiple of shmlink's")
            .bold_line_style(BLACK.mix(0.1))
            .label_style((FONT, 14))
            .x_label_formatter(&|&index| show_bytes(sizes[index] as u64))
            .y_label_formatter(&|ratio| format!("{ratio}×"))
            .draw()?;
        let peers = Contestant::PEERS.into_iter().filter(|&peer| peer != UnixSocket);
        for (who, colour) in [Shmlink].into_iter().chain(peers).zip(COLOURS) {
            let (above, below) =
                if measure == Measure::Latency { (who, Shmlink) } else { (Shmlink, who) };
            let point = |(index, &bytes)| {
                Some((index, figures.ratio(Case { measure, bytes }, above, below)?.median()))
            };
            let Some(points) = sizes.iter().enumerate().map(point).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let style = colour.stroke_width(2);
            chart
                .draw_series(LineSeries::new(points, style))?
                .label(who.to_string())
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperRight).background_style(WHITE.mix(0.85));
        legend.label_font((FONT, 14)).draw()?;
    }
    Ok(page.present()?)
}
