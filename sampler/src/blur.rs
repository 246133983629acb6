//! The usual forward operator of deblurring.

use sgtula_core::Error;
use sgtula_core::linear::add_scaled;
use sgtula_core::potentials::Operator;

/// Convolution with a Gaussian, of an image that is mirrored at its edges. It is its own adjoint.
#[derive(Clone, Debug)]
pub struct GaussianBlur {
    height: usize,
    width: usize,
    /// From the middle outwards.
    weights: Vec<f64>,
    padded_row: Vec<f64>,
}

impl GaussianBlur {
    /// The blur of standard deviation `sd` pixels, cut off at three times that.
    pub fn new([height, width]: [usize; 2], sd: f64) -> Result<Self, Error> {
        let radius = (3.0 * sd).ceil();
        let fits = sd >= 0.0 && radius <= height.min(width) as f64 && width > 0 && height > 0;
        Error::check_setting(fits, "blur", "from 0 to a third of the image's shorter side")?;
        let outer = (1..=radius as usize).map(|gap| (-0.5 * (gap as f64 / sd).powi(2)).exp());
        let total = 1.0 + 2.0 * outer.clone().sum::<f64>();
        let weights = [1.0].into_iter().chain(outer).map(|weight| weight / total).collect();
        Ok(Self { height, width, weights, padded_row: vec![0.0; width + 2 * radius as usize] })
    }
}

impl Operator<f64> for GaussianBlur {
    type Error = Error;

    #[inline(always)]
    fn forward(&mut self, image: &[f64], blurred: &mut [f64]) -> Result<(), Error> {
        let Self { height, width, .. } = *self;
        Error::check_length("image", height * width, image.len())?;
        Error::check_length("blurred", height * width, blurred.len())?;
        let radius = self.weights.len() - 1;
        let row = |index: usize| &image[index * width..][..width];
        for (index, blurred) in blurred.chunks_exact_mut(width).enumerate() {
            let above = |gap: usize| index.checked_sub(gap).unwrap_or_else(|| gap - index - 1);
            let below = |gap: usize| (index + gap).min(2 * height - 1 - index - gap);
            let padded = &mut self.padded_row[..];
            convolve(&self.weights, &mut padded[radius..][..width], |gap| {
                [row(above(gap)), row(below(gap))]
            });
            for gap in 0..radius {
                padded[radius - 1 - gap] = padded[radius + gap];
                padded[radius + width + gap] = padded[radius + width - 1 - gap];
            }
            let padded = &*padded;
            convolve(&self.weights, blurred, |gap| {
                [&padded[radius - gap..], &padded[radius + gap..]]
            });
        }
        Ok(())
    }

    #[inline(always)]
    fn adjoint(&mut self, blurred: &[f64], image: &mut [f64]) -> Result<(), Error> {
        self.forward(blurred, image)
    }
}

/// Weighs and adds up the pairs of lines that are each gap away on either side.
#[inline(always)]
fn convolve<'a>(weights: &[f64], sums: &mut [f64], lines: impl Fn(usize) -> [&'a [f64]; 2]) {
    sums.fill(0.0);
    add_scaled(sums, weights[0], lines(0)[0]);
    for (gap, weight) in weights.iter().enumerate().skip(1) {
        let [before, after] = lines(gap);
        for (sum, (before, after)) in sums.iter_mut().zip(before.iter().zip(after)) {
            *sum += weight * (before + after);
        }
    }
}
