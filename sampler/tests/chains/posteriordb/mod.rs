//! Real posteriors, against Stan's reference draws.

mod models;

use sgtula_sampler::{Settings, Start};

use crate::{assert_accurate, run};

#[test]
#[ignore = "needs POSTERIORDB, the directory of the four files"]
fn the_defaults_match_the_reference_draws() {
    let directory = std::env::var_os("POSTERIORDB").expect("POSTERIORDB");
    for file in models::FILES {
        let (posterior, reference) = models::load(directory.as_ref(), file);
        let (mut worst_mean, mut worst_sd) = (0.0_f64, 0.0_f64);
        // The default dispersion about zero, and exactly zero.
        for start in [Start::default(), Start { around: None, spread: 0.0 }] {
            for seed in 0..10 {
                let summary =
                    run(&posterior, Settings { seed, start: start.clone(), ..Settings::default() });
                assert_accurate(&summary, |quantity| reference[quantity]);
                for (quantity, [mean, sd]) in summary.statistics.iter().zip(&reference) {
                    worst_mean = worst_mean.max((quantity.mean - mean).abs() / sd);
                    worst_sd = worst_sd.max((quantity.sd / sd - 1.0).abs());
                }
            }
        }
        println!("{file}: means within {worst_mean:.3} sd, sds within {:.1}%", 100.0 * worst_sd);
    }
}
