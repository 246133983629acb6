//! Tokens reach the device through a ring of page-locked memory.

use sgtula_cuda::{Activations, CudaOps, Precision, Stream};
use sgtula_gpt::ops::Pass;
use sgtula_gpt::{Ops, Shape};

use super::{Outcome, tests};

tests![tokens_survive_the_rings_reuse];

/// The first tokens take two of the ring's segments. Before anything waits, others go all round it.
fn tokens_survive_the_rings_reuse(stream: &Stream) -> Outcome {
    const WIDTH: usize = 8;
    let mut ops = CudaOps::new(stream.cuda(), Precision::F32)?;
    let (vocabulary, rows) = (251, (1 << 18) + 3);
    let shape = Shape {
        depth: 1,
        width: WIDTH,
        heads: 1,
        kv_heads: 1,
        context: rows,
        vocabulary,
        window_pattern: "L".into(),
    };
    let embedding = &shape.parameters()[0];
    let numbered: Vec<f32> = (0..embedding.size()).map(|index| (index / WIDTH) as f32).collect();
    let fill = |values: &mut [f32]| {
        values.copy_from_slice(&numbered);
        Ok::<_, sgtula_gpt::Error>(())
    };
    let table = ops.weights(embedding, fill).unwrap();
    let (first, others): (Vec<_>, _) =
        ((0..rows).map(|row| (row % vocabulary) as i32).collect(), vec![0; 3 << 20]);
    let mut buffers = [&first, &others].map(|tokens| ops.tokens(tokens.len()).unwrap());
    let mut output = ops.activations(rows * WIDTH).unwrap();

    ops.write_tokens(&first, &mut buffers[0], 0).unwrap();
    ops.write_tokens(&others, &mut buffers[1], 0).unwrap();
    let pass = Pass { shape: &shape, sequences: 1, start: 0, length: rows };
    ops.look_up(pass, &buffers[0], &table, &mut output).unwrap();

    let Activations::F32(output) = output else { panic!("not the precision asked for") };
    let found = ops.stream().download(&output)?.into_iter().step_by(WIDTH);
    assert!(found.map(|token| token as i32).eq(first), "other tokens arrived");
    Ok(())
}
