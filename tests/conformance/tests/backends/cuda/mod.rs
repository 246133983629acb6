//! The CUDA backend: under the suite, bit for bit against the CPU, and in what only it has.

mod adapter;
mod controls;
mod embedding;
mod gpt;
mod like_the_cpu;
mod nccl;
mod refusals;
mod stand_in;
mod uploads;

use std::sync::Arc;

use libtest_mimic::Trial;
use sgtula_conformance::Backend;
use sgtula_cuda::{Buffer, Cuda, DeviceInfo, Error, Stream, Tensor, TheoPouLaList};

use crate::interface::{assert_refused, repeating, tests};
use adapter::CudaBackend;

type Outcome = Result<(), Error>;
/// A test with its name. It gets a stream of its own.
type Test = (&'static str, fn(&Stream) -> Outcome);

pub fn trials() -> Vec<Trial> {
    let cuda = match Cuda::open(0) {
        Err(Error::NoDevice | Error::StubDriver) => None,
        other => Some(other.unwrap_or_else(|error| panic!("{error}"))),
    };
    let emulated = cuda.as_ref().is_some_and(|cuda| cuda.info().name.contains("stand-in"));
    let name = if emulated { "cuda-emulated" } else { "cuda" };
    let backend = cuda.as_ref().map(|cuda| Arc::new(CudaBackend::new(cuda)));

    let mut all = sgtula_conformance::trials(name, backend.clone().map(|b| b as Arc<dyn Backend>));
    all.extend(like_the_cpu::trials(name, backend));
    all.extend(nccl::trials(name));
    let mut add = |group: &str, &(test, run): &Test, cuda: Option<Cuda>| {
        let ignored = cuda.is_none();
        let run = move || Ok(run(&cuda.ok_or("this test cannot run here")?.stream()?)?);
        all.push(Trial::test(format!("{name}::{group}::{test}"), run).with_ignored_flag(ignored));
    };
    for test in [controls::TESTS, embedding::TESTS, refusals::TESTS, uploads::TESTS].concat() {
        add("interface", &test, cuda.clone());
    }
    gpt::TESTS.iter().for_each(|test| add("gpt", test, cuda.clone()));
    gpt::ON_HARDWARE.iter().for_each(|test| add("gpt", test, cuda.clone().filter(|_| !emulated)));
    let two = DeviceInfo::all().is_ok_and(|devices| devices.len() > 1);
    add(
        "interface",
        &("two_devices_do_not_mix", refusals::two_devices_do_not_mix),
        cuda.filter(|_| two),
    );
    all
}

const LEN: usize = 1000;

fn pattern(scale: f32) -> Vec<f32> {
    repeating(LEN, scale)
}

/// One tensor's buffers.
struct Model {
    weights: Buffer<f32>,
    gradients: Buffer<f32>,
    momentum: Buffer<f32>,
}

impl Model {
    fn new(stream: &Stream) -> Result<Self, Error> {
        let (weights, gradients) = (stream.upload(&pattern(1.0))?, stream.upload(&pattern(-0.3))?);
        Ok(Self { weights, gradients, momentum: stream.zeros(LEN)? })
    }

    fn tensor(&self) -> Result<Tensor<'_, 1, 1>, Error> {
        Tensor::theopoula(&self.weights, &self.gradients, &self.momentum)
    }

    fn list(&self, stream: &Stream) -> Result<TheoPouLaList<'_>, Error> {
        stream.list(&[self.tensor()?])
    }

    fn state(&self, stream: &Stream) -> Result<[Vec<f32>; 2], Error> {
        Ok([stream.download(&self.weights)?, stream.download(&self.momentum)?])
    }
}
