//! Many unadjusted Langevin chains that stay on the device. Nothing here is tuned or judged: the crate
//! `sgtula-wgpu-sampler` does that.

mod machine;
mod moments;
mod source;

use std::ops::ControlFlow;

use sgtula_core::noise::CounterKey;
use sgtula_core::{Error as Invalid, Langevin, Scheme, StepKey};

pub use moments::{Moments, Pooled};

use crate::shaders::{ToWords, langevin_kernel, padded};
use crate::{Error, Gpu, Target};
use machine::{Entry, Machine, Plan};

/// Few, so that a few thousand chains spread over a whole GPU.
const CHAINS_PER_GROUP: u32 = 64;
/// The approach is judged after every so many steps.
const APPROACH_ROUND: u64 = 16;
const MOST_APPROACH_STEPS: u64 = 2000;

/// The coordinates y that chains move in: `x = centre + scale · y`.
#[derive(Clone, Debug, PartialEq)]
pub struct Whitening {
    /// One for each coordinate.
    pub centres: Vec<f32>,
    /// One for each coordinate, above zero.
    pub scales: Vec<f32>,
}

/// What chains are made from, besides their target.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ChainSettings<'a> {
    /// How the subgradient is tamed.
    pub scheme: Scheme,
    /// β: the chains sample `exp(−βu)`.
    pub inverse_temperature: f64,
    /// From 1 to 1000, as in [`Langevin::reaching`].
    pub reach: f64,
    /// At each step, chain c draws the noise of this seed and stream 0, from the offset
    /// `c · dimension.next_multiple_of(4)`.
    pub seed: u64,
    /// One position after another. Their number is that of the chains.
    pub starts: &'a [f32],
}

/// Chains on one target, from [`Gpu::chains`]. They step in whitened coordinates, which at first
/// are the target's own. With a reach of 1, a step is the core's on βu with β = 1.
///
/// Calls wait for the device. They cut their work into dispatches of about 20 ms, which changes no bit.
#[derive(Debug)]
pub struct Chains {
    machine: Machine,
    whitening: Whitening,
    inverse_temperature: f32,
    reach: f64,
    mu: f64,
    seed: u64,
    steps: u64,
    /// How many draws the moments on the device have, if they are whole and under this whitening.
    draws: u32,
}

impl Gpu {
    /// Compiles the target, and puts the chains at their starts.
    pub fn chains(&self, target: &Target, settings: &ChainSettings<'_>) -> Result<Chains, Error> {
        let ChainSettings { scheme, inverse_temperature, reach, seed, starts } = *settings;
        let dimension = target.dimension;
        Target::check_dimension(dimension)?;
        let count = starts.len() / dimension;
        let is_whole =
            starts.len().is_multiple_of(dimension) && (1..=Chains::MAX_CHAINS).contains(&count);
        Invalid::check_setting(is_whole, "starts", "from 1 to 1,048,576 whole positions")?;
        Invalid::check_setting(starts.iter().all(|x| x.is_finite()), "starts", "finite in f32")?;
        let in_range = (1e-20..=1e20).contains(&inverse_temperature);
        Invalid::check_setting(in_range, "inverse_temperature", "from 1e-20 to 1e20")?;
        Invalid::check_setting((1.0..=1000.0).contains(&reach), "reach", "from 1 to 1000")?;

        let machine = Machine::new(self, target, scheme, count as u32)?;
        let quad_of_all = |quad| starts.chunks(dimension).map(move |start| quad_of(start, quad));
        let positions: Vec<_> = (0..machine.quads).flat_map(quad_of_all).collect();
        self.write_bytes(&machine.state, 0, bytemuck::cast_slice(&positions))?;
        let whitening = Whitening { centres: vec![0.0; dimension], scales: vec![1.0; dimension] };
        let inverse_temperature = inverse_temperature as f32;
        let chains = Chains {
            machine,
            whitening,
            inverse_temperature,
            reach,
            mu: 1.0,
            seed,
            steps: 0,
            draws: 0,
        };
        chains.write_whitening(0, &chains.whitening).map(|()| chains)
    }
}

impl Chains {
    /// The most chains.
    pub const MAX_CHAINS: usize = 1 << 20;
    /// The most draws in one call of [`Self::advance`], which keeps a chain's sums accurate in `f32`.
    /// For a longer run, thin more or add up the calls' moments.
    pub const MAX_DRAWS: u32 = 1 << 14;

    /// Takes `draws · thin` steps, and returns the moments of the positions before the first step and
    /// every `thin`th after it.
    ///
    /// `watch` is told the steps so far after each dispatch. If it breaks, this returns `None`, and
    /// the chains stay where they have come to.
    pub fn advance(
        &mut self,
        step_size: f64,
        draws: u32,
        thin: u32,
        mut watch: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Result<Option<Moments>, Error> {
        let settings = Langevin::new(step_size, self.mu);
        // First by itself, so that a refusal speaks of the caller's step size.
        settings.untamed_kernel()?;
        let kernel = langevin_kernel(&settings.reaching(self.reach))?;
        Invalid::check_setting(
            (1..=Self::MAX_DRAWS).contains(&draws),
            "draws",
            "from 1 to 16,384",
        )?;
        Invalid::check_setting(thin > 0, "thin", "at least 1")?;
        self.draws = 0;
        let (stride, mut done, mut met_undefined) = (u64::from(thin), 0, false);
        while done < u64::from(draws) * stride {
            let steps = self.machine.next_steps(u64::from(draws) * stride - done);
            self.write_keys(steps)?;
            let drawn = done.div_ceil(stride);
            let (wait, draws) = ((drawn * stride - done) as u32, drawn as u32);
            let plan = Plan { kernel, steps, wait, thin, draws, ..self.plan() };
            let Some(status) = self.machine.run(Entry::Advance, plan)? else { continue };
            done += u64::from(steps);
            self.steps += u64::from(steps);
            met_undefined |= status.undefined > 0;
            if watch(done).is_break() {
                return Ok(None);
            }
        }
        self.moments(draws, met_undefined).map(Some)
    }

    /// Brings the chains in from any distance, without noise, and whitens by where they arrive and the
    /// length of their last strides. `watch` is as for [`Self::advance`].
    pub fn approach(
        &mut self,
        mut watch: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Error> {
        self.draws = 0;
        let (mut done, mut end) = (0, MOST_APPROACH_STEPS);
        while done < end {
            let steps = self.machine.next_steps(APPROACH_ROUND - done % APPROACH_ROUND);
            let plan = Plan { steps, draws: done as u32, ..self.plan() };
            let Some(status) = self.machine.run(Entry::Approach, plan)? else { continue };
            done += u64::from(steps);
            self.steps += u64::from(steps);
            // Among so many, some are always restless. The last to arrive get as long again.
            if done.is_multiple_of(APPROACH_ROUND) && status.restless <= self.machine.chains / 8 {
                end = end.min(2 * done);
            }
            if watch(done).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        let Moments { quantities, products: log_strides, .. } = self.moments(1, false)?;
        let moves =
            quantities.iter().zip(log_strides).map(|(place, log)| [place.mean, log.mean.exp()]);
        self.rewhiten(&self.whitening.moved(moves)).map(ControlFlow::Continue)
    }

    /// Changes coordinates. The chains stay where they are, but after draws take any [`Target`] shortcut.
    ///
    /// A chain whose last draws were far from the new centre is centred on their mean instead, so that
    /// it is not dragged out of its mode. Quantities are always whitened by the shared centre.
    pub fn rewhiten(&mut self, whitening: &Whitening) -> Result<(), Error> {
        let Whitening { centres, scales } = whitening;
        Invalid::check_length("centres", self.dimension(), centres.len())?;
        Invalid::check_length("scales", self.dimension(), scales.len())?;
        Invalid::check_setting(centres.iter().all(|x| x.is_finite()), "centres", "finite")?;
        let in_range = scales.iter().all(|scale| Whitening::SCALES.contains(scale));
        Invalid::check_setting(in_range, "scales", "from 1e-18 to 1e18")?;
        self.write_whitening(1, whitening)?;
        self.machine.run(Entry::Rewhiten, Plan { draws: self.draws, ..self.plan() })?;
        self.draws = 0;
        self.whitening = whitening.clone();
        self.write_whitening(0, whitening)
    }

    /// Sets μ for later steps, which check it. It is 1 at first.
    pub fn set_mu(&mut self, mu: f64) {
        self.mu = mu;
    }

    /// Where the chains are, one after another, in the target's coordinates and not identified.
    pub fn positions(&self) -> Result<Vec<f32>, Error> {
        let Machine { gpu, state, chains, quads, .. } = &self.machine;
        let (chains, scales) = (*chains as usize, &self.whitening.scales);
        let bytes = (2 * chains * quads * size_of::<[f32; 4]>()) as u64;
        let rows: Vec<[f32; 4]> = gpu.read([(state, 0..bytes)])?;
        let (y, centres) = rows.split_at(chains * quads);
        let position = |chain: usize| {
            (0..scales.len()).map(move |index| {
                let [y, centre] =
                    [y, centres].map(|row| row[index / 4 * chains + chain][index % 4]);
                centre + scales[index] * y
            })
        };
        Ok((0..chains).flat_map(position).collect())
    }

    /// The one in force.
    pub fn whitening(&self) -> &Whitening {
        &self.whitening
    }

    /// How many steps each chain has taken, which is also the next one's number.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    fn dimension(&self) -> usize {
        self.whitening.centres.len()
    }

    fn plan(&self) -> Plan {
        Plan { inverse_temperature: self.inverse_temperature, ..Plan::default() }
    }

    fn moments(&mut self, draws: u32, met_undefined: bool) -> Result<Moments, Error> {
        self.draws = draws;
        Ok(Moments::new(&self.machine.pool()?, self.dimension(), draws, met_undefined))
    }

    fn write_keys(&self, steps: u32) -> Result<(), Error> {
        let key =
            |step| CounterKey::new(StepKey { seed: self.seed, ..StepKey::at(step) }).to_words();
        let keys: Vec<_> = (self.steps..).take(steps as usize).map(key).collect();
        self.machine.gpu.write_bytes(&self.machine.keys, 0, bytemuck::cast_slice(&keys))
    }

    fn write_whitening(&self, which: u64, whitening: &Whitening) -> Result<(), Error> {
        let Machine { gpu, whitenings, quads, .. } = &self.machine;
        let parts = [&whitening.centres, &whitening.scales];
        let words: Vec<_> =
            parts.iter().flat_map(|part| (0..*quads).map(|quad| quad_of(part, quad))).collect();
        gpu.write_bytes(whitenings, which * whitenings.size() / 2, bytemuck::cast_slice(&words))
    }
}

impl Whitening {
    const SCALES: std::ops::RangeInclusive<f32> = 1e-18..=1e18;

    /// The whitening whose centre and scale, in this one's coordinates, are each of these pairs. A pair
    /// that is not finite changes nothing.
    pub fn moved(&self, moves: impl IntoIterator<Item = [f64; 2]>) -> Self {
        let mut moved = self.clone();
        for ((centre, scale), [shift, stretch]) in
            moved.centres.iter_mut().zip(&mut moved.scales).zip(moves)
        {
            let next =
                [f64::from(*centre) + f64::from(*scale) * shift, f64::from(*scale) * stretch];
            let [next_centre, next_scale] = next.map(|value| value as f32);
            if next_centre.is_finite() && next_scale.is_finite() {
                *centre = next_centre;
                *scale = next_scale.clamp(*Self::SCALES.start(), *Self::SCALES.end());
            }
        }
        moved
    }
}

/// Zeros follow the last value.
fn quad_of(values: &[f32], quad: usize) -> [u32; 4] {
    padded(bytemuck::cast_slice(&values[4 * quad..]))
}
