//! What this backend promises beyond the conformance suite.

use sgtula_core::{CounterNoise, Noise};
use sgtula_cpu::{
    AdamW, Cpu, Error, Fold, Gradients, InstructionSet, Langevin, Scheme, State, StepKey, Tensor,
    TheoPouLa, bf16,
};

const SCHEMES: [Scheme; 3] = [Scheme::Uniform, Scheme::Coordinatewise, Scheme::Untamed];
const KEY: StepKey = StepKey { seed: 1, stream: 2, step: 3, offset: (1 << 32) - 70_001 };

fn normals(len: usize, stream: u64) -> Vec<f32> {
    let mut noise = CounterNoise::new(StepKey { stream, ..StepKey::default() });
    (0..len).map(|_| noise.normal()).collect()
}

#[derive(PartialEq)]
struct Buffers {
    full: [Vec<f32>; 3],
    narrow: [Vec<bf16>; 3],
    double: Vec<f64>,
    codes: Vec<u8>,
    scales: Vec<f32>,
}

/// Every step in turn on lists of every kind of tensor, and all that they leave behind.
fn outcome(cpu: &Cpu) -> Result<impl PartialEq + use<>, Error> {
    let mut buffers = [100_003, 0, 17, 300, 50_001, 999, 0].map(|len| {
        let full = [0, 1, 2].map(|stream| normals(len, stream));
        let narrow =
            full.each_ref().map(|values| values.iter().map(|&v| bf16::from_f32(v.abs())).collect());
        Buffers {
            full,
            narrow,
            double: vec![1.0; len],
            codes: vec![0; len],
            scales: vec![0.0; len.div_ceil(256)],
        }
    });
    macro_rules! list {
        (|{ $($fields:tt)* }| $($tensor:expr),*) => {
            &mut buffers.iter_mut().flat_map(|Buffers { $($fields)*, .. }| [$($tensor),*]).collect::<Result<Vec<_>, _>>()?
        };
    }
    for inverse_temperature in [None, Some(1e3)] {
        let settings = TheoPouLa { inverse_temperature, ..TheoPouLa::default() };
        let list = list!(|{ full: [w, g, m], narrow: [nw, ng, nm] }|
            Tensor::theopoula(&mut w[..], &g[..], &mut m[..]),
            Tensor::theopoula(&mut nw[..], &ng[..], &mut nm[..]));
        cpu.theopoula(&settings, KEY, list)?;
        let list = list!(|{ narrow: [w, g, _], codes, scales }|
            Tensor::theopoula(&mut w[..], &g[..], State::Blockwise { codes, scales }));
        cpu.theopoula(&settings, KEY, list)?;
        let list = list!(|{ full: [w, _, m] }| Tensor::folded(&mut w[..], m));
        cpu.theopoula_folded(&settings, KEY, Fold::UpdateDecays { next_beta1: 0.9 }, list)?;
    }
    let list = list!(|{ full: [w, g, m], narrow: [_, v, _] }|
        Tensor::adamw(&mut w[..], &g[..], &mut m[..], &mut v[..]));
    cpu.adamw(&AdamW::default(), KEY, list)?;

    let settings = Langevin::new(0.01, 1.0);
    let list = list!(|{ double, full: [_, h, _] }| Tensor::langevin(&mut double[..], &h[..]));
    let norm = cpu.uniform_norm(&settings, list)?;
    for scheme in SCHEMES {
        cpu.langevin(&settings, scheme, KEY, list)?;
    }
    Ok((norm, buffers))
}

#[test]
fn the_thread_count_changes_no_bit() {
    let expected = outcome(&Cpu::single_threaded()).unwrap();
    for threads in [2, 3, 7, 16] {
        assert!(
            outcome(&Cpu::with_threads(threads).unwrap()).unwrap() == expected,
            "{threads} threads"
        );
    }
}

/// All-bf16 tensors have a loop of their own, which `f32` gradients keep a tensor out of.
#[test]
fn the_gradients_format_changes_no_bit() {
    let cpu = Cpu::single_threaded();
    let narrow =
        |stream| normals(100_003, stream).into_iter().map(bf16::from_f32).collect::<Vec<_>>();
    let mut gradients = narrow(0);
    (gradients[6], gradients[77]) = (bf16::NAN, bf16::INFINITY);
    let wide: Vec<f32> = gradients.iter().copied().map(f32::from).collect();
    let [packed, staged] = [Gradients::Bf16(&gradients), Gradients::F32(&wide)].map(|g| {
        let (mut w, mut m, mut v) = (narrow(1), narrow(2), vec![bf16::ONE; wide.len()]);
        let tensor = Tensor::theopoula(&mut w[..], g, &mut m[..]).unwrap();
        assert_eq!(cpu.theopoula(&TheoPouLa::default(), KEY, &mut [tensor]), Ok(2));
        let tensor = Tensor::adamw(&mut w[..], g, &mut m[..], &mut v[..]).unwrap();
        assert_eq!(cpu.adamw(&AdamW::default(), KEY, &mut [tensor]), Ok(2));
        (w, m, v)
    });
    assert!(packed == staged);
}

/// Without mask registers, a loop with guards takes over at the first vector that needs one.
#[test]
fn a_gradient_that_needs_a_guard_changes_no_other_coordinate() {
    const LEN: usize = 100;
    for set in InstructionSet::NAMES.into_iter().filter_map(InstructionSet::named) {
        let cpu = Cpu::single_threaded().using(set);
        let stepped = |g: &[f32]| {
            let (mut w, mut m, mut v) = (normals(LEN, 1), normals(LEN, 2), vec![1.0; LEN]);
            let tensor = Tensor::theopoula(&mut w[..], g, &mut m[..]).unwrap();
            let first = cpu.theopoula(&TheoPouLa::default(), KEY, &mut [tensor]).unwrap();
            let tensor = Tensor::adamw(&mut w[..], g, &mut m[..], &mut v[..]).unwrap();
            let second = cpu.adamw(&AdamW::default(), KEY, &mut [tensor]).unwrap();
            ([w, m, v], first + second)
        };
        let (ordinary, _) = stepped(&normals(LEN, 0));
        for (value, skips) in [(f32::NAN, 2), (1e30, 0)] {
            for place in 0..LEN {
                let mut g = normals(LEN, 0);
                g[place] = value;
                let (mut found, skipped) = stepped(&g);
                for (buffer, expected) in found.iter_mut().zip(&ordinary) {
                    assert!(buffer[place].is_finite());
                    buffer[place] = expected[place];
                }
                assert!(found == ordinary && skipped == skips, "{place} on {}", set.name());
            }
        }
    }
}

#[test]
fn a_chain_takes_consecutive_coordinates_of_one_key_and_resumes() {
    let settings = Langevin::new(0.01, 1.0);
    for set in InstructionSet::NAMES.into_iter().filter_map(InstructionSet::named) {
        let cpu = Cpu::single_threaded().using(set);
        for (scheme, len) in
            SCHEMES.into_iter().flat_map(|scheme| [0, 1, 16, 37, 256, 777].map(|len| (scheme, len)))
        {
            let mut chain = cpu.chain(&settings, scheme, KEY).unwrap();
            let (mut chained, mut stepped) = (normals(len, 0), normals(len, 0));
            for step in 0..40 {
                if step == 23 {
                    chain = cpu.chain(&settings, scheme, chain.key()).unwrap();
                }
                let h = normals(len, step + 1);
                chain.step(&mut chained, &h).unwrap();
                let key = StepKey { offset: KEY.offset + step * len as u64, ..KEY };
                cpu.langevin(
                    &settings,
                    scheme,
                    key,
                    &mut [Tensor::langevin(&mut stepped[..], &h[..]).unwrap()],
                )
                .unwrap();
            }
            assert!(chained == stepped, "{scheme:?} in {len} dimensions on {}", set.name());
            assert!(chain.step(&mut chained, &vec![0.0; len + 1]).is_err() && chained == stepped);
        }
    }
}

#[test]
fn impossible_requests_are_refused() {
    assert!(Cpu::with_threads(0).is_err() && Cpu::with_threads(usize::MAX).is_err());
    assert!(InstructionSet::named("mmx").is_none());
    let momentum = State::Blockwise { codes: &mut [0], scales: &mut [0.0] };
    assert!(
        Tensor::adamw(&mut [0.0_f32][..], &[0.0_f32][..], momentum, &mut [0.0_f32][..]).is_err()
    );
}
