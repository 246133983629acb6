//! The report of a training run, or of a comparison of several.

use anyhow::Result;
use plotters::style::Color;

use super::chart::{Chart, Shape, colour};
use super::page;
use crate::terminal::{Facts, Table};

const HALF_WIDTH: u32 = 468;
const LOSS_HEIGHT: u32 = 300;
const GAUGE_HEIGHT: u32 = 170;
/// Figures of every step are averaged down to about this many, or their noise would hide their trend.
const SMOOTHED_POINTS: usize = 100;
/// The loss falls so far at first that the rest needs a chart without this share of the steps.
const EARLY_SHARE: f64 = 0.3;

type Points = Vec<(f64, f64)>;

/// Bits per byte by step.
pub struct Curve {
    pub label: String,
    pub training: Points,
    pub validation: Points,
}

/// Whatever is empty is left out.
pub struct TrainingReport<'a> {
    pub title: &'a str,
    pub problems: &'a [String],
    pub facts: &'a Facts,
    pub results: Table,
    pub curves: &'a [Curve],
    /// Other quantities by step, with their captions.
    pub gauges: Vec<(&'a str, Points)>,
    pub tasks: Table,
    pub sample: &'a str,
    pub settings: &'a Facts,
}

impl TrainingReport<'_> {
    pub fn html(self) -> Result<String> {
        let verdict = match self.problems {
            [] => String::new(),
            problems => page::verdict("This did not run to its end.", problems),
        };
        let labels =
            self.curves.iter().enumerate().map(|(at, curve)| (&curve.label[..], colour(at).into()));
        let legend = if self.curves.len() > 1 { page::legend(labels) } else { String::new() };
        let losses = [
            self.losses("Validation", |curve| curve.validation.clone(), true)?,
            self.losses("Training", |curve| smoothed(&curve.training), false)?,
        ];
        let gauge = |(caption, points): (_, Points)| {
            figure(caption, GAUGE_HEIGHT, vec![(0, Shape::Line(smoothed(&points)))])
        };
        let gauges = self.gauges.into_iter().map(gauge).collect::<Result<String>>()?;
        let parts = [
            verdict,
            page::facts(self.facts),
            page::section("Results", &page::table(&self.results)),
            page::section("Bits per byte", &(legend + &page::block("charts", &losses.concat()))),
            page::section("Rate and speed", &page::block("charts", &gauges)),
            page::section("CORE", &page::table(&self.tasks)),
            page::section("What the model writes", &page::verbatim(self.sample)),
            page::section("Settings", &page::facts(self.settings)),
        ];
        Ok(page::document(self.title, &parts.concat()))
    }

    /// The whole run, and its later part.
    fn losses(
        &self,
        caption: &str,
        points_of: fn(&Curve) -> Points,
        has_dots: bool,
    ) -> Result<String> {
        let all: Vec<Points> = self.curves.iter().map(points_of).collect();
        let last = all.iter().flatten().fold(0.0, |last, point| point.0.max(last));
        let chart = |caption: &str, first: f64| {
            let mut layers = Vec::new();
            for (at, points) in all.iter().enumerate() {
                let shown: Points =
                    points.iter().copied().filter(|point| point.0 >= first).collect();
                if has_dots && shown.len() <= SMOOTHED_POINTS {
                    layers.push((at, Shape::Dots(shown.clone())));
                }
                layers.push((at, Shape::Line(shown)));
            }
            figure(caption, LOSS_HEIGHT, layers)
        };
        Ok(chart(caption, 0.0)? + &chart(&format!("{caption}, later steps"), EARLY_SHARE * last)?)
    }
}

/// Each layer has the number of its colour.
fn figure(caption: &str, height: u32, layers: Vec<(usize, Shape)>) -> Result<String> {
    let layers = layers.into_iter().map(|(at, shape)| (shape, colour(at).mix(1.0))).collect();
    let chart =
        Chart { width: HALF_WIDTH, height, x_label: "step", whole_x: true, shows_y: true, layers };
    Ok(page::figure(caption, "", &chart.svg()?))
}

fn smoothed(points: &[(f64, f64)]) -> Points {
    let mean = |group: &[(f64, f64)]| {
        let (x, y) = group.iter().fold((0.0, 0.0), |sum, point| (sum.0 + point.0, sum.1 + point.1));
        (x / group.len() as f64, y / group.len() as f64)
    };
    points.chunks(points.len().div_ceil(SMOOTHED_POINTS).max(1)).map(mean).collect()
}
