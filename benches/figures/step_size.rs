//! Plots the Wasserstein error of the paper's schemes against their step size.
//!
//! The target is `exp(−Σ x⁴/4 − x²/2 + |x|)` with μ = 1, and the error is that of one coordinate.
//! Usage: `step-size-error PICTURE.svg`

use std::iter;

use anyhow::{Context, Result};
use plotters::prelude::*;
use sgtula_cpu::{Cpu, Langevin, Scheme, StepKey};

const STEP_SIZES: [f64; 8] = [0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001];
const CASES: [(&str, Scheme, usize); 3] = [
    ("SG-TULAu, d = 1000", Scheme::Uniform, 1000),
    ("SG-TULAu, d = 10", Scheme::Uniform, 10),
    ("SG-TULAc, any d", Scheme::Coordinatewise, 100),
];
/// The diffusion time of a run, times its dimension.
const EFFORT: f64 = 2e6;
const BINS: usize = 4000;
/// The histograms span from minus this to this.
const REACH: f64 = 8.0;

fn histogram(scheme: Scheme, dimension: usize, step_size: f64, seed: u64) -> Result<Vec<f64>> {
    let key = StepKey { seed, ..StepKey::default() };
    let mut chain = Cpu::single_threaded().chain(&Langevin::new(step_size, 1.0), scheme, key)?;
    let (mut x, mut h, mut counts) = (vec![0.0; dimension], vec![0.0; dimension], vec![0.0; BINS]);
    let (warmup, interval) = (40, 0.5);
    for record in 0..warmup + (EFFORT / dimension as f64 / interval) as usize {
        for _ in 0..(interval / step_size).ceil() as usize {
            h.iter_mut().zip(&x).for_each(|(h, &x): (_, &f64)| *h = x * x * x - x + x.signum());
            chain.step(&mut x, &h)?;
        }
        for x in x.iter().filter(|_| record >= warmup) {
            counts[(((x / REACH + 1.0) * 0.5 * BINS as f64) as usize).min(BINS - 1)] += 1.0;
        }
    }
    Ok(counts)
}

fn place(bin: f64) -> f64 {
    REACH * (2.0 * bin / BINS as f64 - 1.0)
}

/// At evenly spaced levels.
fn quantiles(histogram: &[f64]) -> impl Iterator<Item = f64> {
    let (levels, total) = (100_000, histogram.iter().sum::<f64>());
    let (mut bin, mut below) = (0, 0.0);
    (0..levels).map(move |level| {
        let mass = total * (f64::from(level) + 0.5) / f64::from(levels);
        while below + histogram[bin] < mass {
            (below, bin) = (below + histogram[bin], bin + 1);
        }
        place(bin as f64 + (mass - below) / histogram[bin])
    })
}

/// On a line, W₂ is the root mean square distance between quantiles.
fn distance(first: &[f64], second: &[f64]) -> f64 {
    let squares: Vec<f64> =
        iter::zip(quantiles(first), quantiles(second)).map(|(a, b)| (a - b).powi(2)).collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("give the path of the picture")?;
    let density = |x: f64| (x * x / 2.0 - x.powi(4) / 4.0 - x.abs()).exp();
    let target: Vec<f64> = (0..BINS).map(|bin| density(place(bin as f64 + 0.5))).collect();

    let picture = SVGBackend::new(&path, (720, 480)).into_drawing_area();
    picture.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&picture)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(64)
        .build_cartesian_2d((8e-4..0.25).log_scale(), (1e-3..0.5).log_scale())?;
    let font = ("sans-serif", 16);
    chart
        .configure_mesh()
        .label_style(font)
        .x_desc("step size λ")
        .y_desc("W₂ error of one coordinate")
        .draw()?;
    let mut draw = |label: &str, colour: RGBAColor, dots, points: Vec<(f64, f64)>| {
        let style = colour.filled().stroke_width(2);
        let line = chart.draw_series(LineSeries::new(points, style).point_size(dots))?;
        line.label(label).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        anyhow::Ok(())
    };
    draw(
        "λ^(1/4), scaled",
        BLACK.mix(0.5),
        0,
        STEP_SIZES.map(|size| (size, 0.6 * size.powf(0.25))).into(),
    )?;
    for (index, (label, scheme, dimension)) in CASES.into_iter().enumerate() {
        let mut points = Vec::new();
        for step_size in STEP_SIZES {
            let [first, second] = [0, 1].map(|seed| histogram(scheme, dimension, step_size, seed));
            let (first, second) = (first?, second?);
            let both: Vec<f64> = iter::zip(&first, &second).map(|(a, b)| a + b).collect();
            let (error, noise) = (distance(&both, &target), distance(&first, &second) / 2.0);
            println!("{label}, step size {step_size}: {error:.4}, of which noise about {noise:.4}");
            points.push((step_size, error));
        }
        draw(label, Palette99::pick([0, 4, 3][index]).to_rgba(), 3, points)?;
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(font)
        .background_style(WHITE)
        .draw()?;
    Ok(picture.present()?)
}
