//! What runs a step on plain slices: SIMD where there is std, and otherwise the core's loops.

pub use chosen::*;

#[cfg(feature = "std")]
mod chosen {
    use sgtula_cpu::{
        AdamW, Compute, Cpu, Error, Fold, Gradients, Langevin, Scheme, State, StepKey, Tensor,
        TheoPouLa, Weights,
    };

    pub trait Float: Compute {
        fn gradients(values: &[Self]) -> Gradients<'_>;
    }

    impl Float for f32 {
        fn gradients(values: &[Self]) -> Gradients<'_> {
            values.into()
        }
    }

    impl Float for f64 {
        fn gradients(values: &[Self]) -> Gradients<'_> {
            values.into()
        }
    }

    #[inline]
    pub fn theopoula<T: Float>(
        settings: &TheoPouLa,
        key: StepKey,
        (weights, [gradients], [momentum]): super::Slices<T, 1, 1>,
    ) -> Result<usize, Error> {
        let (weights, gradients) = (Weights::Full(weights), T::gradients(gradients));
        let tensor = Tensor::theopoula(weights, gradients, State::Full(momentum))?;
        Cpu::single_threaded().theopoula(settings, key, &mut [tensor])
    }

    #[inline]
    pub fn folded<T: Float>(
        settings: &TheoPouLa,
        key: StepKey,
        fold: Fold,
        (weights, [], [momentum]): super::Slices<T, 0, 1>,
    ) -> Result<usize, Error> {
        let tensor = Tensor::folded(Weights::Full(weights), momentum)?;
        Cpu::single_threaded().theopoula_folded(settings, key, fold, &mut [tensor])
    }

    #[inline]
    pub fn adamw<T: Float>(
        settings: &AdamW,
        key: StepKey,
        (weights, [gradients], states): super::Slices<T, 1, 2>,
    ) -> Result<usize, Error> {
        let [momentum, variance] = states.map(State::Full);
        let tensor =
            Tensor::adamw(Weights::Full(weights), T::gradients(gradients), momentum, variance)?;
        Cpu::single_threaded().adamw(settings, key, &mut [tensor])
    }

    #[inline]
    pub fn langevin<T: Float>(
        settings: &Langevin,
        scheme: Scheme,
        key: StepKey,
        (position, [subgradient], []): super::Slices<T, 1, 0>,
    ) -> Result<usize, Error> {
        let tensor = Tensor::langevin(Weights::Full(position), T::gradients(subgradient))?;
        Cpu::single_threaded().langevin(settings, scheme, key, &mut [tensor])
    }
}

#[cfg(not(feature = "std"))]
mod chosen {
    pub use sgtula_core::Real as Float;
    use sgtula_core::{AdamW, CounterNoise, Error, Fold, Langevin, Scheme, StepKey, TheoPouLa};

    pub fn theopoula<T: Float>(
        settings: &TheoPouLa,
        key: StepKey,
        (weights, [gradients], [momentum]): super::Slices<T, 1, 1>,
    ) -> Result<usize, Error> {
        settings.step(key, weights, gradients, momentum)
    }

    pub fn folded<T: Float>(
        settings: &TheoPouLa,
        key: StepKey,
        fold: Fold,
        (weights, [], [momentum]): super::Slices<T, 0, 1>,
    ) -> Result<usize, Error> {
        settings.step_folded(key, fold, weights, momentum)
    }

    pub fn adamw<T: Float>(
        settings: &AdamW,
        key: StepKey,
        (weights, [gradients], [momentum, variance]): super::Slices<T, 1, 2>,
    ) -> Result<usize, Error> {
        settings.step(key.step, weights, gradients, momentum, variance)
    }

    pub fn langevin<T: Float>(
        settings: &Langevin,
        scheme: Scheme,
        key: StepKey,
        (position, [subgradient], []): super::Slices<T, 1, 0>,
    ) -> Result<usize, Error> {
        settings.cast().step(scheme, position, subgradient, &mut CounterNoise::new(key))
    }
}

/// Weights, `G` gradient buffers and `S` state buffers.
pub type Slices<'a, T, const G: usize, const S: usize> =
    (&'a mut [T], [&'a [T]; G], [&'a mut [T]; S]);
