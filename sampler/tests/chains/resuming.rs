//! Stopping, going on, and what is on disk.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use sgtula_sampler::{Error, Keep, Method, Sampleable, Sampler, Settings, from_fn};

use crate::{kinked_well, normal, product};

/// The summary and the draws, to the last bit.
fn outcome(sampler: &mut Sampler) -> (String, Option<Vec<f64>>) {
    let summary = serde_json::to_string(&sampler.run().unwrap()).unwrap();
    (summary, sampler.draws().map(|draws| draws.to_vec().unwrap()))
}

#[test]
fn threads_and_storage_change_nothing_and_chains_differ() {
    let potential = product(5, kinked_well);
    let settings = |threads| Settings { threads: Some(threads), ..Settings::default() };
    let expected = outcome(&mut Sampler::new(&potential, settings(1)).unwrap());
    let directory = tempfile::tempdir().unwrap();
    let mut on_disk = Sampler::in_directory(&potential, settings(3), directory.path()).unwrap();
    assert!(outcome(&mut on_disk) == expected);

    let draws = expected.1.unwrap();
    let column: Vec<f64> = draws.iter().skip(3).step_by(5).copied().collect();
    assert_eq!(on_disk.draws().unwrap().columns(2..4).unwrap()[1], column);
    let chains: Vec<&[f64]> = column.chunks(1000).collect();
    for (first, second) in [(0, 1), (0, 2), (1, 3)] {
        let covariance =
            chains[first].iter().zip(chains[second]).map(|(a, b)| a * b).sum::<f64>() / 1e3;
        assert!(covariance.abs() < 0.1, "{covariance}");
    }
}

/// A well that stalls once, at the evaluation that brings `countdown` to zero. The watcher is then
/// due, which stops the run at a known step.
fn stalling(countdown: &AtomicU64) -> impl Sampleable {
    from_fn(3, |x: &[f64], h: &mut [f64]| {
        if countdown.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1))
            == Ok(1)
        {
            std::thread::sleep(Duration::from_millis(51));
        }
        h.iter_mut().zip(x).for_each(|(h, &x)| *h = kinked_well(0, x).1);
        x.iter().map(|&x| kinked_well(0, x).0).sum()
    })
}

#[test]
fn a_run_stopped_anywhere_resumes_to_the_same_bits() {
    let variants = [
        Settings::default(),
        Settings { keep: Keep::Summaries, ..Settings::default() },
        Settings { method: Method::Uniform, max_thin: 4, ..Settings::default() },
        // So few draws need a second attempt.
        Settings { chains: 1, draws: 800, seed: 1, ..Settings::default() },
    ];
    let (mut stops, mut attempts) = ([0; 2], 0);
    for settings in variants.map(|settings| Settings { threads: Some(1), ..settings }) {
        let countdown = AtomicU64::new(0);
        let potential = stalling(&countdown);
        let mut whole = Sampler::new(&potential, settings.clone()).unwrap();
        let expected = outcome(&mut whole);
        let evaluations = whole.run().unwrap().evaluations;
        for delay in [1, 30, 300].into_iter().chain((1..6).map(|sixth| sixth * evaluations / 6)) {
            let directory = tempfile::tempdir().unwrap();
            let mut sampler =
                Sampler::in_directory(&potential, settings.clone(), directory.path()).unwrap();
            countdown.store(delay, Ordering::Relaxed);
            let stopped = sampler.run_watched(|progress| {
                if countdown.load(Ordering::Relaxed) > 0 {
                    return ControlFlow::Continue(());
                }
                stops[usize::from(progress.draws.is_some())] += 1;
                attempts = attempts.max(progress.attempt);
                ControlFlow::Break(())
            });
            assert!(matches!(stopped, Err(Error::Cancelled)));
            drop(sampler);
            let mut resumed =
                Sampler::resume(&potential, settings.clone(), directory.path()).unwrap();
            assert!(outcome(&mut resumed) == expected, "stopped after {delay} with {settings:?}");
        }
    }
    assert!(stops[0] > 5 && stops[1] > 5 && attempts > 1, "{stops:?} and {attempts}");
}

fn finished(directory: &Path) -> Vec<f64> {
    outcome(
        &mut Sampler::in_directory(&product(2, normal), Settings::default(), directory).unwrap(),
    )
    .1
    .unwrap()
}

#[test]
fn a_finished_run_extends_even_after_a_crash() {
    let directory = tempfile::tempdir().unwrap();
    let first = finished(directory.path());
    // Bytes that were written after the last checkpoint.
    let draws = directory.path().join("chain-1.f64");
    fs::write(&draws, [fs::read(&draws).unwrap(), vec![0xff; 21]].concat()).unwrap();

    let longer = Settings { draws: 1500, ..Settings::default() };
    let extended =
        outcome(&mut Sampler::resume(&product(2, normal), longer, directory.path()).unwrap());
    let mut in_memory = Sampler::new(&product(2, normal), Settings::default()).unwrap();
    assert!(in_memory.run().unwrap().converged());
    in_memory.extend_to(1500).unwrap();
    assert!(extended == outcome(&mut in_memory));
    assert!(
        extended
            .1
            .unwrap()
            .chunks(3000)
            .zip(first.chunks(2000))
            .all(|(long, short)| long.starts_with(short))
    );
}

#[test]
fn other_runs_and_damaged_files_are_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path();
    let expected = finished(path);
    let resume = |potential, settings| Sampler::resume(&potential, settings, path);
    let refused = |potential, settings, cause: &str| {
        let message = resume(potential, settings).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    };
    let (same, defaults) = (|| product(2, normal), Settings::default);
    assert!(matches!(Sampler::in_directory(&same(), defaults(), path), Err(Error::Exists { .. })));
    refused(same(), Settings { seed: 1, ..defaults() }, "another seed");
    refused(same(), Settings { draws: 10, ..defaults() }, "1000 draws");
    refused(product(3, normal), defaults(), "another potential");
    refused(product(2, kinked_well), defaults(), "another potential");

    for file in ["checkpoint", "chain-2.f64"] {
        let bytes = fs::read(path.join(file)).unwrap();
        let mut flipped = bytes.clone();
        flipped[100] ^= 1;
        for damaged in [&bytes[..bytes.len() - 9], &flipped] {
            fs::write(path.join(file), damaged).unwrap();
            refused(same(), defaults(), "damaged");
        }
        fs::write(path.join(file), bytes).unwrap();
    }
    let mut holder = resume(same(), defaults()).unwrap();
    refused(same(), defaults(), "another run is using");
    assert!(outcome(&mut holder).1 == Some(expected));
}
