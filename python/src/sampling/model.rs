//! The potentials, with the data that they borrow.

use sgtula_core::Error as Invalid;
use sgtula_sampler::potentials::{
    BayesianLasso, Deblurring, DoubleWell, GaussianBlur, GinzburgLandau, L1, LogisticRegression,
    Measurements, Observations, Penalised, PhaseRetrieval,
};
use sgtula_sampler::{Error, Sampleable};

use super::callback::Callback;

pub enum Model {
    Callback(Callback),
    DoubleWell(DoubleWell),
    GinzburgLandau(GinzburgLandau<f64>),
    Lasso(Regression),
    Logistic(Regression),
    PhaseRetrieval(Magnitudes),
    Deblurring { shape: [usize; 2], observed: Vec<f64>, blur: f64, noise: f64, strength: f64 },
}

pub struct Regression {
    pub predictors: Vec<f64>,
    pub responses: Vec<f64>,
    pub strength: f64,
}

impl Regression {
    fn observations(&self) -> Result<Observations<'_, f64>, Invalid> {
        Observations::new(&self.predictors, &self.responses)
    }
}

pub struct Magnitudes {
    pub real: Vec<f64>,
    pub imaginary: Option<Vec<f64>>,
    pub magnitudes: Vec<f64>,
    pub strength: f64,
    /// What draws are aligned to.
    pub reference: Vec<f64>,
}

impl Magnitudes {
    fn measurements(&self) -> Result<Measurements<'_, f64>, Invalid> {
        Measurements::new(&self.real, self.imaginary.as_deref(), &self.magnitudes)
    }

    pub fn with_spectral_reference(self) -> Result<Self, Invalid> {
        let measurements = self.measurements()?;
        let mut reference = vec![0.0; measurements.dimension()];
        let mut scratch = reference.clone();
        measurements.spectral_estimate(&mut reference, &mut scratch)?;
        Ok(Self { reference, ..self })
    }
}

/// Work on a potential of any type, so that each is compiled for the widest vectors.
pub trait Task {
    type Output;

    fn run(self, potential: impl Sampleable) -> Result<Self::Output, Error>;
}

impl Model {
    pub fn run<T: Task>(&self, task: T) -> Result<T::Output, Error> {
        match self {
            Self::Callback(potential) => task.run(potential.clone()),
            Self::DoubleWell(potential) => task.run(*potential),
            Self::GinzburgLandau(potential) => task.run(*potential),
            Self::Lasso(data) => task.run(BayesianLasso::new(data.observations()?, data.strength)?),
            Self::Logistic(data) => {
                task.run(LogisticRegression::new(data.observations()?)?.sparse(data.strength)?)
            }
            Self::PhaseRetrieval(data) => {
                let fit = PhaseRetrieval::new(data.measurements()?, &data.reference)?;
                let sparse = Penalised::new(fit, L1::new(data.strength)?);
                task.run(if data.imaginary.is_some() { sparse.on_moduli() } else { sparse })
            }
            Self::Deblurring { shape, observed, blur, noise, strength } => {
                let (blur, scratch) = (GaussianBlur::new(*shape, *blur)?, observed.clone());
                task.run(Deblurring::new(blur, *shape, observed, *noise, *strength, scratch)?)
            }
        }
    }
}
