//! A grid of numbers as a grey picture.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::axis::Span;
use super::page;

/// The palette's greys end here, and its last entry marks values that are not finite.
const WHITE: u8 = 254;
const NOT_FINITE_COLOUR: [u8; 3] = [0xcf, 0x22, 0x2e];

pub struct Image {
    pub title: String,
    pub width: usize,
    /// Row after row, from the top.
    pub values: Vec<f64>,
    /// The values shown as black and white. By default, the least and the greatest.
    pub range: Option<[f64; 2]>,
}

impl Image {
    pub(super) fn figure(&self) -> Result<String> {
        if self.values.is_empty() {
            return Ok(page::figure(&self.title, "no values", ""));
        }
        let span = Span::of(self.range.as_ref().map_or(&self.values[..], |range| range).to_vec());
        let png = BASE64_STANDARD.encode(self.png(span)?);
        let [low, high] = [span.low, span.high].map(|end| span.label(end));
        let picture = format!(
            "<img alt=\"{}\" src=\"data:image/png;base64,{png}\">\n\
             <div class=\"scale\"><span>{low}</span><span>{high}</span></div>",
            page::escape(&self.title)
        );
        Ok(page::figure(&self.title, &page::note_not_finite(&self.values, "in red"), &picture))
    }

    fn png(&self, span: Span) -> Result<Vec<u8>> {
        let (count, width) = (self.values.len(), self.width);
        ensure!(count.is_multiple_of(width), "{count} values do not fill rows of {width}");
        let shade = |&value: &f64| match value.is_finite() {
            true => (span.share(value).clamp(0.0, 1.0) * f64::from(WHITE)).round() as u8,
            false => WHITE + 1,
        };
        let greys = (0..=WHITE).flat_map(|shade| [shade + shade / 128; 3]);

        let mut png = Vec::new();
        let mut encoder =
            png::Encoder::new(&mut png, width.try_into()?, (count / width).try_into()?);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(greys.chain(NOT_FINITE_COLOUR).collect::<Vec<_>>());
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.values.iter().map(shade).collect::<Vec<_>>())?;
        writer.finish()?;
        Ok(png)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pixels_follow_the_scale() {
        let values = vec![-9.0, 0.0, 1.0, 2.0, 9.0, f64::NAN];
        let image = Image { title: String::new(), width: 3, values, range: None };
        let png = image.png(Span { low: 0.0, high: 2.0 }).unwrap();
        let mut decoder = png::Decoder::new(std::io::Cursor::new(png));
        decoder.set_transformations(png::Transformations::EXPAND);
        let mut pixels = [[0; 3]; 6];
        let frame = decoder.read_info().unwrap().next_frame(pixels.as_flattened_mut()).unwrap();
        assert_eq!((frame.width, frame.height), (3, 2));
        assert_eq!(pixels, [[0; 3], [0; 3], [127; 3], [255; 3], [255; 3], NOT_FINITE_COLOUR]);
        assert!(Image { width: 0, ..image }.figure().is_err());
    }
}
