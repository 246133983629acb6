//! The report of a sampling run.

use anyhow::Result;
use plotters::style::Color;

use super::chart::{Chart, Shape, colour};
use super::{Image, density, page};

const HEIGHT: u32 = 200;
const TRACE_WIDTH: u32 = 640;
const DENSITY_WIDTH: u32 = 300;
const SIGNAL_WIDTH: u32 = 960;
/// A longer signal has no room for a dot at each entry, and is drawn as a line.
const MOST_DOTS: usize = 80;
/// The colours repeat after this many.
const MOST_CHAINS_IN_LEGEND: usize = 7;

pub struct SamplingReport<'a> {
    pub title: &'a str,
    /// Empty if the chains converged.
    pub problems: &'a [String],
    pub facts: &'a [(String, String)],
    /// The first row is the header, and the first column has the names.
    pub table: &'a [Vec<String>],
    pub traces: &'a [Trace],
    pub signals: &'a [Signal],
    pub images: &'a [Image],
}

/// The draws of one parameter.
pub struct Trace {
    pub name: String,
    pub chains: Vec<Vec<f64>>,
}

/// The posterior of a vector, entry by entry.
pub struct Signal {
    pub title: String,
    pub mean: Vec<f64>,
    pub sd: Vec<f64>,
    pub truth: Option<Vec<f64>>,
}

impl SamplingReport<'_> {
    pub fn html(&self) -> Result<String> {
        let headline = match self.problems {
            [] => "The chains passed the convergence checks.",
            _ => "Do not rely on these results.",
        };
        let images = self.images.iter().map(Image::figure).collect::<Result<String>>()?;
        let signals = self.signals.iter().map(Signal::figure).collect::<Result<String>>()?;
        let traces = self.traces.iter().map(Trace::figure).collect::<Result<String>>()?;
        let parts = [
            page::verdict(headline, self.problems),
            page::facts(self.facts),
            page::section("Estimates", &(page::block("images", &images) + &signals)),
            page::section("Summary", &page::table(self.table)),
            page::section("Traces and densities", &(self.chain_legend() + &traces)),
        ];
        Ok(page::document(self.title, &parts.concat()))
    }

    fn chain_legend(&self) -> String {
        let chains = self.traces.iter().map(|trace| trace.chains.len()).max().unwrap_or(0);
        if chains > MOST_CHAINS_IN_LEGEND {
            return String::new();
        }
        let labels: Vec<String> = (0..chains).map(|chain| format!("chain {chain}")).collect();
        page::legend(labels.iter().enumerate().map(|(at, label)| (&label[..], colour(at).into())))
    }
}

impl Trace {
    fn figure(&self) -> Result<String> {
        let lines = |lines: Vec<Vec<(f64, f64)>>, opacity| {
            let line = |(chain, points)| (Shape::Line(points), colour(chain).mix(opacity));
            lines.into_iter().enumerate().map(line).collect()
        };
        let draws = self.chains.iter().map(|chain| numbered(chain.iter().copied())).collect();
        let trace = Chart {
            width: TRACE_WIDTH,
            height: HEIGHT,
            x_label: "draw",
            whole_x: true,
            shows_y: true,
            layers: lines(draws, 0.55),
        };
        let density = Chart {
            width: DENSITY_WIDTH,
            height: HEIGHT,
            x_label: "value",
            whole_x: false,
            shows_y: false,
            layers: lines(density::curves(&self.chains), 1.0),
        };
        let note = page::note_not_finite(self.chains.iter().flatten(), "left out");
        Ok(page::figure(
            &self.name,
            &note,
            &page::block("charts", &(trace.svg()? + &density.svg()?)),
        ))
    }
}

impl Signal {
    fn figure(&self) -> Result<String> {
        let has_dots = self.mean.len() <= MOST_DOTS;
        let series = |values: &[f64], dots: fn(_) -> Shape| {
            let points = numbered(values.iter().copied());
            if has_dots { dots(points) } else { Shape::Line(points) }
        };
        let pairs = self.mean.iter().zip(&self.sd);
        let intervals = numbered(pairs.map(|(mean, sd)| [mean - 2.0 * sd, mean + 2.0 * sd]));
        let intervals = if has_dots { Shape::Bars(intervals) } else { Shape::Band(intervals) };

        let mut layers = vec![("mean ± 2 sd", intervals, colour(0).mix(0.25))];
        layers.push(("mean", series(&self.mean, Shape::Dots), colour(0).mix(1.0)));
        layers.extend(
            self.truth
                .iter()
                .map(|truth| ("truth", series(truth, Shape::Rings), colour(1).mix(1.0))),
        );
        let legend = page::legend(layers.iter().map(|&(label, _, colour)| (label, colour)));
        let layers = layers.into_iter().map(|(_, shape, colour)| (shape, colour)).collect();
        let chart = Chart {
            width: SIGNAL_WIDTH,
            height: HEIGHT,
            x_label: "entry",
            whole_x: true,
            shows_y: true,
            layers,
        };
        let values = self.mean.iter().chain(&self.sd).chain(self.truth.iter().flatten());
        let note = page::note_not_finite(values, "left out");
        Ok(page::figure(&self.title, &note, &(legend + &chart.svg()?)))
    }
}

fn numbered<T>(values: impl Iterator<Item = T>) -> Vec<(f64, T)> {
    values.enumerate().map(|(index, value)| (index as f64, value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A page with `text` in every place for text, and `values` in every figure.
    fn page_of(text: &str, values: &[f64], problems: &[String]) -> String {
        let (text, values) = (|| text.to_owned(), || values.to_vec());
        let report = SamplingReport {
            title: &text(),
            problems,
            facts: &[(text(), text())],
            table: &[vec![text(); 2], vec![text(); 2]],
            traces: &[Trace { name: text(), chains: vec![values(), values(), Vec::new()] }],
            signals: &[Signal {
                title: text(),
                mean: values(),
                sd: values(),
                truth: Some(values()),
            }],
            images: &[Image { title: text(), width: 1, values: values(), range: None }],
        };
        report.html().unwrap()
    }

    #[test]
    fn text_stays_text() {
        let text = "\"><script>a&b";
        let html = page_of(text, &[1.0, 2.0], &[text.into()]);
        assert!(!html.contains("<script"));
        assert_eq!(html.matches("&quot;&gt;&lt;script&gt;a&amp;b").count(), 13);
    }

    #[test]
    fn problems_come_first_and_replace_the_good_news() {
        let html = page_of("run", &[1.0], &["R-hat is 1.4".into()]);
        assert!(html.find("R-hat is 1.4").unwrap() < html.find("<dl>").unwrap());
        assert!(!html.contains("passed") && page_of("run", &[1.0], &[]).contains("passed"));
    }

    #[test]
    fn odd_values_give_charts_with_labels_of_numbers() {
        for values in [
            &[][..],
            &[0.0],
            &[5.0; 300],
            &[f64::NAN, f64::INFINITY],
            &[f64::MIN, f64::MAX],
            &[f64::MAX; 2],
            &[1e300, 1.0],
            &[5e-324, 1e-320],
            &[1.0, 1.0 + f64::EPSILON],
            &[1000.0001, 1000.0002],
        ] {
            let html = page_of("run", values, &[]);
            for chart in html.split("<svg").skip(1) {
                let labels = chart.lines().filter_map(|line| line.parse::<f64>().ok());
                let labels: Vec<f64> = labels.collect();
                assert!(!labels.is_empty() && labels.iter().all(|it| it.is_finite()), "{values:?}");
            }
            assert_eq!(html.matches("<svg").count(), 3);
        }
        assert!(page_of("run", &[1.0, f64::NAN], &[]).contains("2 not finite, left out"));
    }

    #[test]
    fn long_chains_give_a_small_figure() {
        let chain: Vec<f64> = (0..1_000_000).map(|draw| f64::from(draw).sin()).collect();
        let figure = Trace { name: "x".into(), chains: vec![chain; 4] }.figure().unwrap();
        assert!(figure.len() < 50_000, "{}", figure.len());
    }
}
