//! The diagnostics against ArviZ's figures, known truths and degenerate draws.

use serde::Deserialize;
use sgtula_sampler::diagnostics::{Analyser, Statistics};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Process {
    Linear,
    Metropolis,
    Rounded,
    Binary,
    Reciprocal,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct Case {
    process: Process,
    chains: usize,
    draws: usize,
    memory: f64,
    seed: u64,
}

const INDEPENDENT: Case =
    Case { process: Process::Linear, chains: 4, draws: 1000, memory: 0.0, seed: 1 };

impl Case {
    /// The draws that `benches/peers/diagnostics.py` makes, bit for bit.
    fn values(self) -> Vec<f64> {
        let mut state = self.seed;
        let mut uniform = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 11) as f64 / (1_u64 << 53) as f64
        };
        let mut values = Vec::new();
        for _ in 0..self.chains {
            let mut x = 0.0;
            for _ in 0..self.draws {
                let noise = uniform() + uniform() + uniform() - 1.5;
                if let Process::Metropolis = self.process {
                    let proposal = x + 20.0 * noise;
                    if uniform() * (1.0 + proposal * proposal) < 1.0 + x * x {
                        x = proposal;
                    }
                } else {
                    x = self.memory * x + noise;
                }
                values.push(match self.process {
                    Process::Rounded => (3.0 * x).round_ties_even(),
                    Process::Binary => f64::from(x > 0.3),
                    Process::Reciprocal => 1.0 / (x * x * x),
                    Process::Linear | Process::Metropolis => x,
                });
            }
        }
        values
    }

    fn statistics(self) -> Statistics {
        self.statistics_after(|_, value| value)
    }

    /// The statistics once `change` has had each draw's index and value.
    fn statistics_after(self, change: impl Fn(usize, f64) -> f64) -> Statistics {
        let values: Vec<_> = (0..).zip(self.values()).map(|(i, x)| change(i, x)).collect();
        Analyser::new(self.chains, self.draws).statistics(&values)
    }
}

fn summary(Statistics { mean, sd, quantiles: [low, median, high], .. }: Statistics) -> [f64; 5] {
    [mean, sd, low, median, high]
}

fn diagnostics(of: Statistics) -> [f64; 5] {
    [of.mcse_mean, of.mcse_sd, of.ess_bulk, of.ess_tail, of.r_hat]
}

fn figures(of: Statistics) -> Vec<f64> {
    [summary(of), diagnostics(of)].concat()
}

fn all_nan(figures: &[f64]) -> bool {
    figures.iter().all(|figure| figure.is_nan())
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    let close = |(a, e): (&f64, &f64)| (a - e).abs() <= tolerance * e.abs();
    assert!(actual.iter().zip(expected).all(close), "{actual:?} is not {expected:?}");
}

#[test]
fn figures_equal_arviz() {
    #[derive(Deserialize)]
    struct Row {
        #[serde(flatten)]
        case: Case,
        figures: [Option<f64>; 10],
    }
    let rows: Vec<Row> = serde_json::from_str(include_str!("diagnostics.json")).unwrap();
    assert!(!rows.is_empty());
    for row in rows {
        println!("{:?}", row.case);
        // Only the last figure, R-hat, is ever missing.
        let expected: Vec<_> = row.figures.into_iter().flatten().collect();
        assert_close(&figures(row.case.statistics()), &expected, 1e-10);
    }
}

#[test]
fn an_analyser_forgets_the_last_quantity() {
    let mut analyser = Analyser::new(4, 999);
    for (process, memory) in [
        (Process::Linear, 0.999),
        (Process::Metropolis, 0.0),
        (Process::Rounded, 0.99),
        (Process::Linear, 0.0),
    ] {
        let case = Case { process, memory, draws: 999, ..INDEPENDENT };
        assert_eq!(analyser.statistics(&case.values()), case.statistics());
    }
}

#[test]
fn autoregressions_have_their_known_sample_size() {
    for memory in [-0.5, 0.0, 0.5, 0.95] {
        let found = Case { draws: 100_000, memory, ..INDEPENDENT }.statistics();
        let ess = 400_000.0 * (1.0 - memory) / (1.0 + memory);
        let sd = 0.5 / (1.0 - memory * memory).sqrt();
        assert_close(&[found.ess_bulk, found.mcse_mean], &[ess, sd / ess.sqrt()], 0.08);
        assert_close(&[found.r_hat], &[1.0], 0.002);
    }
}

#[test]
fn a_shifted_or_rescaled_chain_is_flagged() {
    let with_first_chain = |change: fn(f64) -> f64| {
        INDEPENDENT.statistics_after(|i, x| if i < INDEPENDENT.draws { change(x) } else { x })
    };
    let sound = with_first_chain(|x| x);
    assert!(sound.r_hat < 1.01 && sound.ess_bulk > 3000.0 && sound.ess_tail > 3000.0, "{sound:?}");
    let shifted = with_first_chain(|x| x + 0.5);
    assert!(shifted.r_hat > 1.05 && shifted.ess_bulk < 100.0, "{shifted:?}");
    let widened = with_first_chain(|x| 3.0 * x);
    assert!(widened.r_hat > 1.05 && widened.ess_tail < 100.0, "{widened:?}");
}

#[test]
fn chains_stuck_apart_are_flagged() {
    for chains in [2, 4] {
        let stuck = Case { chains, ..INDEPENDENT }.statistics_after(|i, _| (i / 1000) as f64);
        assert!(stuck.r_hat > 1e6 && stuck.ess_bulk < 5.0, "{stuck:?}");
    }
}

#[test]
fn one_chain_is_judged_by_its_halves() {
    let one = Case { chains: 1, ..INDEPENDENT };
    assert_close(&[one.statistics().r_hat], &[1.0], 0.01);
    assert!(one.statistics_after(|i, x| x + i as f64 / 1000.0).r_hat > 1.1);
}

#[test]
fn the_size_of_the_draws_does_not_matter() {
    let case = Case { memory: 0.2, ..INDEPENDENT };
    for exponent in [-1000, -665, 665, 1023] {
        let scale = libm::scalbn(1.0, exponent);
        let mut found = figures(case.statistics_after(|_, x| x * scale));
        found[..7].iter_mut().for_each(|figure| *figure /= scale);
        assert_close(&found, &figures(case.statistics()), 1e-12);
    }
}

#[test]
fn a_large_mean_costs_no_digits() {
    let case = Case { memory: 0.87, ..INDEPENDENT };
    // Both have the same roundings, with a bit to spare so that the medians are exact.
    let coarse = |x: f64| (x + 4e9) - 4e9;
    let near = case.statistics_after(|_, x| coarse(x));
    let far = case.statistics_after(|_, x| coarse(x) + 1e9);
    assert_close(&[far.mean, far.sd], &[near.mean + 1e9, near.sd], 1e-14);
    assert_close(&diagnostics(far), &diagnostics(near), 1e-12);
}

#[test]
fn ranks_survive_draws_of_every_size_at_once() {
    let spread = INDEPENDENT.statistics_after(|_, x| (450.0 * x).exp());
    let plain = INDEPENDENT.statistics();
    assert_eq!((spread.ess_bulk, spread.ess_tail), (plain.ess_bulk, plain.ess_tail));
}

#[test]
fn constant_draws_have_a_summary_but_no_diagnostics() {
    for value in [0.0, 0.1, -7e-320, f64::MAX] {
        let constant = INDEPENDENT.statistics_after(|_, _| value);
        assert_eq!(summary(constant), [value, 0.0, value, value, value]);
        assert!(all_nan(&diagnostics(constant)), "{constant:?}");
    }
    let constant_halves = Analyser::new(1, 5).statistics(&[1.0, 1.0, 6.0, 1.0, 1.0]);
    assert!(constant_halves.mean == 2.0 && all_nan(&diagnostics(constant_halves)));
}

#[test]
fn one_draw_that_is_not_finite_leaves_nothing_defined() {
    let case = Case { draws: 101, ..INDEPENDENT };
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for place in [0, 50, 403] {
            let found = case.statistics_after(|i, x| if i == place { bad } else { x });
            assert!(all_nan(&figures(found)), "{found:?}");
        }
    }
}

#[test]
fn diagnostics_need_a_chain_of_four_draws() {
    for chains in 0..4 {
        for draws in 0..12 {
            let found = Case { chains, draws, ..INDEPENDENT }.statistics();
            let enough = chains > 0 && draws >= 4;
            assert_eq!(diagnostics(found).map(f64::is_nan), [!enough; 5], "{chains} × {draws}");
            assert_eq!(found.mean.is_nan(), chains * draws == 0);
            assert_eq!(found.sd.is_nan(), chains * draws < 2);
        }
    }
    assert_close(
        &summary(Analyser::new(1, 3).statistics(&[3.0, 1.0, 2.0])),
        &[2.0, 1.0, 1.1, 2.0, 2.9],
        1e-15,
    );
    assert!(all_nan(&figures(Analyser::new(usize::MAX, 0).statistics(&[]))));
}

#[test]
#[should_panic(expected = "chains × draws")]
fn a_wrong_length_is_refused() {
    Analyser::new(2, 4).statistics(&[0.0; 7]);
}
