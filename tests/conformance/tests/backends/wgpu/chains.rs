//! Many chains: their steps against the core's, their moments, and faults in a target's shader.

use std::ops::ControlFlow;

use sgtula_core::linear::dot;
use sgtula_core::potentials::{DoubleWell, L1, Measurements, Penalised, PhaseRetrieval};
use sgtula_core::{CounterNoise, Noise, Potential};
use sgtula_wgpu::{
    ChainSettings, Chains, Error, Gpu, Langevin, Moments, PenaltyOn, Scheme, StepKey, Target,
    Whitening,
};

use super::{Outcome, assert_close, assert_refused, tests};

tests!(
    double_well_chains_take_the_cores_steps,
    phase_retrieval_chains_take_the_cores_steps,
    a_long_run_far_from_zero_has_the_exact_moments,
    long_loops_are_finished_or_reported,
    shader_faults_come_with_their_line,
    bad_chain_settings_are_refused,
);

const SEED: u64 = 11;
const BETA: f64 = 3.0;
const REACH: f64 = 2.0;
const STEP_SIZE: f64 = 0.02;
const NORMAL: &str = "fn subgradient(x: Vector) -> Vector { return x; }";

fn normals(len: usize, stream: u64) -> Vec<f64> {
    let mut values = vec![0.0; len];
    CounterNoise::new(StepKey { stream, ..StepKey::default() }).fill(&mut values);
    values
}

fn open(gpu: &Gpu, target: &Target, scheme: Scheme, starts: &[f32]) -> Result<Chains, Error> {
    gpu.chains(
        target,
        &ChainSettings { scheme, inverse_temperature: BETA, reach: REACH, seed: SEED, starts },
    )
}

fn advance(chains: &mut Chains, step_size: f64, draws: u32, thin: u32) -> Result<Moments, Error> {
    Ok(chains.advance(step_size, draws, thin, |_| ControlFlow::Continue(()))?.expect("no break"))
}

/// Runs a workgroup and a bit of whitened chains on the device and in `f64`, and compares where they
/// end and their moments. `added` is a smooth term that the target has besides the potential.
fn compare(
    gpu: &Gpu,
    target: &Target,
    scheme: Scheme,
    mut potential: impl Potential<Error = sgtula_core::Error>,
    added: impl Fn(&[f64]) -> f64,
) -> Outcome {
    const CHAINS: usize = 67;
    const DRAWS: u32 = 4;
    const THIN: u32 = 3;
    let dimension = target.dimension;
    let starts: Vec<f32> = normals(CHAINS * dimension, 1).iter().map(|x| 0.4 * *x as f32).collect();
    let whitening = Whitening {
        centres: (0..dimension).map(|index| 0.1 * index as f32 - 0.2).collect(),
        scales: (0..dimension).map(|index| 0.2 + 0.02 * index as f32).collect(),
    };
    let mut chains = open(gpu, target, scheme, &starts)?;
    chains.rewhiten(&whitening)?;
    let moments = advance(&mut chains, STEP_SIZE, DRAWS, THIN)?;

    let axis = |i: usize| (f64::from(whitening.centres[i]), f64::from(whitening.scales[i]));
    let vector = |entry: &dyn Fn(usize) -> f64| (0..dimension).map(entry).collect::<Vec<_>>();
    let whitened = |x: &[f64]| vector(&|i| (x[i] - axis(i).0) / axis(i).1);
    let unwhitened = |y: &[f64]| vector(&|i| axis(i).0 + axis(i).1 * y[i]);
    let heat = REACH * REACH;
    let settings =
        Langevin { inverse_temperature: heat, ..Langevin::new(STEP_SIZE * heat, 1.0 / heat) };
    let (mut ends, mut draws) = (Vec::new(), Vec::new());
    for (chain, start) in starts.chunks(dimension).enumerate() {
        let [mut identified, mut slope] = [(); 2].map(|()| vec![0.0; dimension]);
        let mut y = whitened(&vector(&|i| start[i].into()));
        for step in 0..DRAWS * THIN {
            potential.evaluate(&unwhitened(&y), &mut slope)?;
            potential.identify(&unwhitened(&y), &mut identified);
            let x = unwhitened(&y);
            let nudged = |i, by| added(&vector(&|j| x[j] + if i == j { by } else { 0.0 }));
            slope = vector(&|i| slope[i] + (nudged(i, 1e-6) - nudged(i, -1e-6)) / 2e-6);
            let (h, mut drifted) = (vector(&|i| BETA * axis(i).1 * slope[i]), y.clone());
            let flattened = vector(&|i| h[i] / heat);
            let offset = (chain * dimension.next_multiple_of(4)) as u64;
            let noise =
                CounterNoise::new(StepKey { seed: SEED, stream: 0, step: step.into(), offset });
            let silent = Langevin { inverse_temperature: f64::INFINITY, ..settings };
            silent.step(scheme, &mut drifted, &flattened, &mut noise.clone())?;
            if step % THIN == 0 {
                let f = vector(&|i| (y[i] - drifted[i]) / STEP_SIZE);
                let remainder = vector(&|i| h[i] - f[i]);
                let product = vector(&|i| y[i] * remainder[i] + 0.5 * STEP_SIZE * f[i] * f[i]);
                draws.push([whitened(&identified), y.clone(), h.clone(), remainder, product]);
            }
            settings.step(scheme, &mut y, &flattened, &mut noise.clone())?;
        }
        ends.extend(unwhitened(&y).into_iter().map(|x| x as f32));
    }
    assert_close(&chains.positions()?, &ends, 2e-6);

    let Moments { quantities, positions, subgradients, remainders, products, .. } = moments;
    for (term, found) in
        [quantities, positions, subgradients, remainders, products].iter().enumerate()
    {
        for (coordinate, found) in found.iter().enumerate() {
            let values: Vec<f64> = draws.iter().map(|draw| draw[term][coordinate]).collect();
            let chain_means: Vec<f64> = values.chunks(DRAWS as usize).map(mean).collect();
            let expected = [mean(&values), variance(&chain_means), variance(&values)];
            for (found, expected) in
                [found.mean, found.between, found.variance()].into_iter().zip(expected)
            {
                assert!(
                    (found - expected).abs() < 1e-5 * (1.0 + expected.abs()),
                    "term {term}: {found}, not {expected}"
                );
            }
        }
    }
    Ok(())
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let centre = mean(values);
    mean(&values.iter().map(|value| (value - centre).powi(2)).collect::<Vec<_>>())
}

fn double_well_chains_take_the_cores_steps(gpu: &Gpu) -> Outcome {
    for (scheme, dimension) in
        [(Scheme::Coordinatewise, 1), (Scheme::Uniform, 7), (Scheme::Untamed, 4)]
    {
        let potential = Penalised::new(DoubleWell { dimension }, L1::new(0.5)?);
        compare(gpu, &Target::double_well(dimension, 0.5)?, scheme, potential, |_| 0.0)?;
    }
    Ok(())
}

fn phase_retrieval_chains_take_the_cores_steps(gpu: &Gpu) -> Outcome {
    let (real, imaginary) = (normals(5 * 8, 2), normals(5 * 8, 3));
    let magnitudes: Vec<f64> = normals(8, 4).iter().map(|y| y.abs()).collect();
    let complex = Some(&imaginary[..]);
    for (imaginary, on) in
        [(None, PenaltyOn::Parts), (complex, PenaltyOn::Parts), (complex, PenaltyOn::Moduli)]
    {
        let measurements = Measurements::new(&real, imaginary, &magnitudes)?;
        let reference = normals(measurements.dimension(), 5);
        let potential =
            Penalised::new(PhaseRetrieval::new(measurements, &reference)?, L1::new(0.3)?);
        let potential = if on == PenaltyOn::Moduli { potential.on_moduli() } else { potential };
        let target = Target::phase_retrieval(&real, imaginary, &magnitudes, &reference, 0.3, on)?;
        let phase_term = |z: &[f64]| {
            let mut aligned = z.to_vec();
            measurements.align(z, &reference, &mut aligned).unwrap();
            let cosine = dot(z, &aligned) / dot(z, z);
            let intensity = dot(&magnitudes, &magnitudes) / 8.0;
            if on == PenaltyOn::Moduli { -intensity * intensity * cosine } else { 0.0 }
        };
        compare(gpu, &target, Scheme::Coordinatewise, potential, phase_term)?;
    }
    Ok(())
}

/// Whitened, the target is standard normal, where the variance is exactly 1 / (1 − λ/2).
fn a_long_run_far_from_zero_has_the_exact_moments(gpu: &Gpu) -> Outcome {
    let source = "fn subgradient(x: Vector) -> Vector { return Vector((x[0] - data[0]) / 3.0); }";
    let target = Target { data: vec![1000.0], ..Target::new(1, source) };
    let mut chains = open(gpu, &target, Scheme::Coordinatewise, &[1000.0; 64])?;
    chains.rewhiten(&Whitening { centres: vec![1000.0], scales: vec![1.0] })?;
    let found = advance(&mut chains, 0.2, Chains::MAX_DRAWS, 4)?.quantities[0];
    // Both bounds are four standard errors.
    assert!(found.mean.abs() < 0.0065, "{found:?}");
    assert!((found.variance() * 0.9 - 1.0).abs() < 0.0066, "{found:?}");
    Ok(())
}

/// lavapipe silently ends a thread's loops after 65,535 turns in all.
fn long_loops_are_finished_or_reported(gpu: &Gpu) -> Outcome {
    let source = "fn subgradient(x: Vector) -> Vector {
        var turns = 0.0;
        while turns < data[0] { turns += 1.0; }
        return Vector(x[0] + (turns - data[0]));
    }";
    let ends = |turns| {
        let target = Target { data: vec![turns], ..Target::new(1, source) };
        let mut chains = open(gpu, &target, Scheme::Coordinatewise, &[0.5; 3])?;
        Ok((advance(&mut chains, STEP_SIZE, 10, 10)?, chains.positions()?))
    };
    let expected = ends(1.0)?;
    assert_eq!(ends(9000.0)?, expected);
    let longest = ends(100_000.0);
    assert!(
        longest == Ok(expected) || gpu.info().is_software && longest == Err(Error::LoopsCutShort)
    );
    Ok(())
}

fn shader_faults_come_with_their_line(gpu: &Gpu) -> Outcome {
    let head = "// é\nfn subgradient(x: Vector) -> Vector {\n";
    for (source, expected_line, cause) in [
        (format!("{head}  let a = 1.0;\n  return y;\n}}"), 4, "`y`"),
        (format!("{head}  return x\n}}"), 4, "expected"),
        (format!("{head}  return x;\n\n"), 3, "expected"),
        (format!("{head}  let a = 1.0;\n  data[0] = a;\n  return x;\n}}"), 4, "invalid"),
        ("\n\nfn subgradient(x: f32) -> f32 { return x; }".into(), 3, "signature"),
        (format!("{NORMAL}\nfn identify() {{}}\n// end"), 2, "fn identify(x: Vector)"),
        (format!("{NORMAL}\nconst DIMENSION = 2;\n// end"), 2, "redefinition"),
        (String::new(), 1, "must define"),
        (
            format!("{NORMAL}\nfn sqrt(v: vec4f) -> vec4f {{ return v; }}\n//"),
            2,
            "`sqrt` is a built-in",
        ),
        (format!("{NORMAL}\nconst max = 3.0;\n//"), 2, "`max` is a built-in"),
        (format!("{NORMAL}\nconst identify = 1;\n//"), 2, "redefinition"),
        (format!("{NORMAL}\n@group(0) @binding(1) var<uniform> a: f32;\n//"), 2, "binding"),
        (format!("{NORMAL}\noverride a: f32;\n//"), 2, "override"),
    ] {
        match open(gpu, &Target::new(2, &source), Scheme::Untamed, &[0.0; 2]) {
            Err(Error::Shader { line, message, .. }) => {
                assert!(
                    line == expected_line && message.contains(cause),
                    "{line}: {message}\n{source}"
                )
            }
            other => panic!("{source}\ngave {:?}", other.err()),
        }
    }
    Ok(())
}

fn bad_chain_settings_are_refused(gpu: &Gpu) -> Outcome {
    let refused = |dimension, starts: &[f32], cause| {
        assert_refused(open(gpu, &Target::new(dimension, NORMAL), Scheme::Uniform, starts), cause)
    };
    refused(0, &[], "dimension");
    refused(513, &[0.0; 513], "dimension");
    refused(2, &[], "whole positions");
    refused(2, &[0.0; 3], "whole positions");
    refused(1, &[f32::NAN], "finite");
    assert_refused(Target::double_well(2, 1e300), "range of f32");

    // The backend's own names are free for a target to use.
    let source = format!("{NORMAL} const SIGN = 1; fn root() {{}} struct Plan {{ state: f32 }}");
    let mut chains = open(gpu, &Target::new(1, source), Scheme::Uniform, &[0.5])?;
    assert_refused(advance(&mut chains, 0.25, 1, 1), "step_size");
    assert_refused(advance(&mut chains, 0.1, Chains::MAX_DRAWS + 1, 1), "draws");
    assert_refused(advance(&mut chains, 0.1, 1, 0), "thin");
    assert_refused(chains.rewhiten(&Whitening { centres: vec![0.0], scales: vec![0.0] }), "scales");
    assert_eq!((chains.positions()?, chains.steps()), (vec![0.5], 0));
    Ok(())
}
