//! The loss curve, as an SVG picture.

use std::path::Path;

use plotters::prelude::*;

pub fn losses(path: &Path, training: &[f32], validation: f32) -> anyhow::Result<()> {
    let (steps, highest) = (training.len().max(1), training.iter().copied().fold(validation, f32::max));
    let picture = SVGBackend::new(path, (800, 450)).into_drawing_area();
    picture.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&picture)
        .caption(format!("Training loss (blue) and final validation loss (red, {validation:.3})"), ("sans-serif", 20))
        .margin(20)
        .x_label_area_size(40)
        .y_label_area_size(50)
        .build_cartesian_2d(0..steps, 0.0..highest + 0.1)?;
    chart.configure_mesh().light_line_style(TRANSPARENT).x_desc("step").y_desc("nats a character").draw()?;
    chart.draw_series(LineSeries::new((1..).zip(training.iter().copied()), BLUE))?;
    chart.draw_series(LineSeries::new([(0, validation), (steps, validation)], RED))?;
    Ok(picture.present()?)
}
