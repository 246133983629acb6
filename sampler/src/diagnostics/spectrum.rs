//! Every lag's autocovariance at once, by Fourier transform.

use std::fmt;
use std::sync::Arc;

use rustfft::algorithm::Radix4;
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftDirection};

#[derive(Clone)]
pub(super) struct Spectrum {
    length: usize,
    /// Naming the algorithm spares the build all the others that a planner would bring in.
    transform: Arc<Radix4<f64>>,
    signal: Vec<Complex64>,
    power: Vec<Complex64>,
    scratch: Vec<Complex64>,
}

impl Spectrum {
    /// For halves of `length` draws.
    pub fn new(length: usize) -> Self {
        // The padding keeps products from wrapping round.
        let padded = (2 * length).next_power_of_two();
        let transform = Arc::new(Radix4::new(padded, FftDirection::Forward));
        let zeros = |count| vec![Complex64::ZERO; count];
        let scratch = zeros(transform.get_inplace_scratch_len());
        Self { length, transform, signal: zeros(padded), power: zeros(padded), scratch }
    }

    /// Prepares [`Self::lagged_products`] for `halves`.
    pub fn correlate(&mut self, halves: &[f64]) {
        self.power.fill(Complex64::ZERO);
        for chain in halves.chunks_exact(2 * self.length) {
            // The real part of the autocorrelation of a + ib is that of a plus that of b.
            let (first, second) = chain.split_at(self.length);
            let padded = self.signal.len();
            self.signal.clear();
            self.signal.extend(first.iter().zip(second).map(|(&a, &b)| Complex64::new(a, b)));
            self.signal.resize(padded, Complex64::ZERO);
            self.transform.process_with_scratch(&mut self.signal, &mut self.scratch);
            for (power, amplitude) in self.power.iter_mut().zip(&self.signal) {
                power.re += amplitude.norm_sqr();
            }
        }
        // The power is real, so its forward and inverse transforms have the same real part.
        self.transform.process_with_scratch(&mut self.power, &mut self.scratch);
    }

    /// The sum over all halves of products of draws `lag` apart.
    pub fn lagged_products(&self, lag: usize) -> f64 {
        self.power[lag].re / self.power.len() as f64
    }
}

impl fmt::Debug for Spectrum {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Spectrum").field("length", &self.length).finish_non_exhaustive()
    }
}
