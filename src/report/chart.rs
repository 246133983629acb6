//! A chart of lines, dots and intervals, as SVG.

use anyhow::Result;
use plotters::prelude::*;

use super::axis::{Axis, Span};

const FONT: (&str, u32) = ("sans-serif", 15);
const CHARACTER_WIDTH: u32 = 7;
/// Lines of one chart share this many points, which keeps a page of many chains small.
const POINTS: usize = 4000;
const FEWEST_GROUPS: usize = 40;
const TEXT: RGBColor = RGBColor(0x59, 0x63, 0x6e);
const GRID: RGBColor = RGBColor(0xe8, 0xeb, 0xef);

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const PALETTE: [RGBColor; 7] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x00, 0x00, 0x00),
];

pub fn colour(index: usize) -> RGBColor {
    PALETTE[index % PALETTE.len()]
}

/// Points run from left to right. Those that are not finite are left out.
pub enum Shape {
    Line(Vec<(f64, f64)>),
    Dots(Vec<(f64, f64)>),
    /// Hollow dots, which do not hide those beneath them.
    Rings(Vec<(f64, f64)>),
    /// A low and a high value at each place, joined into an area.
    Band(Vec<(f64, [f64; 2])>),
    /// The same, with each interval standing alone.
    Bars(Vec<(f64, [f64; 2])>),
}

pub struct Chart<'a> {
    pub width: u32,
    pub height: u32,
    pub x_label: &'a str,
    /// Whether x is a count, with no ticks between whole numbers.
    pub whole_x: bool,
    pub shows_y: bool,
    /// Later ones are drawn on top.
    pub layers: Vec<(Shape, RGBAColor)>,
}

impl Chart<'_> {
    pub fn svg(self) -> Result<String> {
        let groups = (POINTS / 2 / self.layers.len().max(1)).min(self.width as usize / 2);
        let groups = groups.max(FEWEST_GROUPS);
        let outlines: Vec<_> = self.layers.iter().map(|(shape, _)| shape.outline(groups)).collect();
        let points = || outlines.iter().flatten();
        let y = Axis::new(Span::of(points().map(|point| point.1)).padded(0.04), 6, 0.0);
        let x_span = Span::of(points().map(|point| point.0)).padded(0.015);
        let x_axis = |parts| Axis::new(x_span, parts, if self.whole_x { 1.0 } else { 0.0 });
        let label_width = |axis: &Axis| CHARACTER_WIDTH * axis.longest_label();
        let x = x_axis((self.width / (label_width(&x_axis(8)) + 32)).clamp(3, 10));
        let overhang = label_width(&x) / 2;
        // Charts above one another line up, unless their labels are long.
        let left = if self.shows_y { (label_width(&y) + 14).max(56) } else { 0 };

        let mut svg = String::new();
        {
            let area =
                SVGBackend::with_string(&mut svg, (self.width, self.height)).into_drawing_area();
            let mut chart = ChartBuilder::on(&area)
                .margin_top(8)
                .margin_left(overhang.saturating_sub(left))
                .margin_right(overhang)
                .x_label_area_size(38)
                .y_label_area_size(left)
                .build_cartesian_2d(x, y)?;
            let mut mesh = chart.configure_mesh();
            mesh.label_style(FONT.into_font().color(&TEXT)).x_desc(self.x_label);
            mesh.axis_style(TEXT.mix(0.5)).bold_line_style(GRID).disable_x_mesh();
            if !self.shows_y {
                mesh.disable_y_mesh();
            }
            mesh.draw()?;
            for ((shape, colour), outline) in self.layers.iter().zip(outlines) {
                let plot = chart.plotting_area();
                match shape {
                    Shape::Line(_) if outline.len() > 1 => {
                        plot.draw(&PathElement::new(outline, colour))?;
                    }
                    Shape::Line(_) | Shape::Dots(_) => {
                        let dot = |point| Circle::new(point, 3, colour.filled());
                        chart.draw_series(outline.into_iter().map(dot))?;
                    }
                    Shape::Rings(_) => {
                        let ring = |point| Circle::new(point, 4, colour.stroke_width(2));
                        chart.draw_series(outline.into_iter().map(ring))?;
                    }
                    Shape::Band(_) => plot.draw(&Polygon::new(outline, colour))?,
                    Shape::Bars(_) => {
                        let bar = |ends| PathElement::new(ends, colour.stroke_width(6));
                        chart.draw_series(outline.chunks(2).map(bar))?;
                    }
                }
            }
            area.present()?;
        }
        Ok(svg)
    }
}

impl Shape {
    /// The points to draw. Lines and bands are cut into `groups`, of which only the extremes are
    /// kept, so that a single stray value still shows.
    fn outline(&self, groups: usize) -> Vec<(f64, f64)> {
        let is_finite = |&(x, y): &(f64, f64)| x.is_finite() && y.is_finite();
        let ends = |intervals: &[(f64, [f64; 2])]| -> Vec<[(f64, f64); 2]> {
            let ends = intervals.iter().map(|&(x, ends)| ends.map(|y| (x, y)));
            ends.filter(|ends| ends.iter().all(is_finite)).collect()
        };
        let group_size = |count: usize| count.div_ceil(groups).max(1);
        match self {
            Self::Dots(points) | Self::Rings(points) => {
                points.iter().copied().filter(is_finite).collect()
            }
            Self::Line(points) => {
                let mut kept = Vec::new();
                for group in points.chunks(group_size(points.len())) {
                    kept.extend(extremes(group.iter().copied().filter(is_finite)).iter().flatten());
                }
                kept.sort_by(|a: &(f64, f64), b| a.0.total_cmp(&b.0));
                kept.dedup();
                kept
            }
            Self::Bars(intervals) => ends(intervals).concat(),
            Self::Band(intervals) => {
                let ends = ends(intervals);
                let (mut lower, mut upper) = (Vec::new(), Vec::new());
                for group in ends.chunks(group_size(ends.len())) {
                    let places = [group[0][0].0, group[group.len() - 1][0].0];
                    if let Some([low, high]) = extremes(group.iter().flatten().copied()) {
                        lower.extend(places.map(|x| (x, low.1)));
                        upper.extend(places.map(|x| (x, high.1)));
                    }
                }
                lower.into_iter().chain(upper.into_iter().rev()).collect()
            }
        }
    }
}

/// The lowest point and the highest.
fn extremes(mut points: impl Iterator<Item = (f64, f64)>) -> Option<[(f64, f64); 2]> {
    let first = points.next()?;
    Some(points.fold([first; 2], |[low, high], point| {
        [if point.1 < low.1 { point } else { low }, if point.1 > high.1 { point } else { high }]
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_shrinks_but_keeps_its_stray_values() {
        let mut points: Vec<_> = (0..100_000).map(|x| (f64::from(x), f64::from(x % 7))).collect();
        (points[12_345].1, points[12_346].1, points[12_347].1) = (50.0, f64::NAN, -50.0);
        let outline = Shape::Line(points).outline(100);
        assert_eq!(outline.len(), 200);
        assert!(outline.windows(2).any(|pair| pair == [(12_345.0, 50.0), (12_347.0, -50.0)]));
    }

    #[test]
    fn a_shrunken_band_covers_all_its_intervals() {
        let band = Shape::Band(vec![(1.0, [0.0, 5.0]), (2.0, [-3.0, 1.0]), (3.0, [f64::NAN, 9.0])]);
        assert_eq!(band.outline(1), [(1.0, -3.0), (2.0, -3.0), (2.0, 5.0), (1.0, 5.0)]);
    }
}
