//! Bad settings and failing potentials.

use std::io;

use sgtula_sampler::{Error, Interval, Method, Potential, Sampler, Settings, Start, from_fn};

use crate::{Product, normal, product};

#[test]
fn bad_settings_are_named() {
    type Change = fn(&mut Settings);
    let cases: [(Change, &str); 10] = [
        (|settings| settings.chains = 0, "chains"),
        (|settings| settings.draws = u64::MAX, "draws"),
        (|settings| settings.thin = Some(0), "thin"),
        (|settings| settings.threads = Some(0), "threads"),
        (|settings| settings.inverse_temperature = f64::NAN, "inverse_temperature"),
        (|settings| settings.step_size = Some(-1.0), "step_size"),
        (
            |settings| (settings.method, settings.step_size) = (Method::Uniform, Some(0.25)),
            "below 0.25",
        ),
        (|settings| settings.start.spread = f64::INFINITY, "spread"),
        (|settings| settings.start = Start::around([1.0]), "start has 1 elements, but 2"),
        (|settings| settings.start = Start::around([1.0, -1.0]), "coordinate 1 of the start is -1"),
    ];
    for (change, cause) in cases {
        let mut settings = Settings::default();
        change(&mut settings);
        let positive = Product { support: |_| Interval::POSITIVE, ..product(2, normal) };
        let message = Sampler::new(&positive, settings).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn unusable_potentials_are_refused() {
    let refusal = |potential: Product| {
        Sampler::new(&potential, Settings::default()).err().unwrap().to_string()
    };
    assert!(refusal(product(0, normal)).contains("dimension"));
    assert!(refusal(product(2, |_, _| (f64::NAN, 0.0))).contains("give a start"));
    let empty = Product { support: |_| Interval { lower: 1.0, upper: 0.0 }, ..product(2, normal) };
    assert!(refusal(empty).contains("support"));
    let forgetful = from_fn(2, |x: &[f64], h: &mut [f64]| {
        h[0] = x[0];
        0.5 * (x[0] * x[0] + x[1] * x[1])
    });
    assert!(matches!(Sampler::new(&forgetful, Settings::default()), Err(Error::NoStart)));
}

#[test]
fn the_potentials_own_error_comes_back() {
    #[derive(Clone)]
    struct Failing(u32);
    impl Potential for Failing {
        type Error = io::Error;
        fn dimension(&self) -> usize {
            1
        }
        fn evaluate(&mut self, x: &[f64], h: &mut [f64]) -> io::Result<f64> {
            self.0 = self.0.checked_sub(1).ok_or(io::ErrorKind::TimedOut)?;
            h[0] = x[0];
            Ok(0.5 * x[0] * x[0])
        }
    }
    for evaluations in [5, 100, 1200] {
        let Err(Error::Potential(error)) =
            Sampler::new(&Failing(evaluations), Settings::default()).unwrap().run()
        else {
            panic!("it did not fail after {evaluations} evaluations");
        };
        assert_eq!(error.downcast::<io::Error>().unwrap().kind(), io::ErrorKind::TimedOut);
    }
}
