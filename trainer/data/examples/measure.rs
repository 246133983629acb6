//! Opens a corpus, takes training rows and validates, and prints what that cost. Linux only.
//!
//! ```sh
//! cargo run --release -p sgtula-data --example measure -- bytes|TOKENIZER CONTEXT TOKENS DATA...
//! ```

use std::error::Error;
use std::hash::Hasher;
use std::process::ExitCode;
use std::{env, fs};

use sgtula_data::{Corpus, Rows, Sources};
use sgtula_tokenizer::Tokenizer;
use twox_hash::XxHash64;

const ROWS_PER_STEP: usize = 16;
const VALIDATION_TOKENS: u64 = 1 << 20;

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    measure(&arguments).inspect_err(|error| eprintln!("{error}")).map_or(1, |()| 0).into()
}

fn measure(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let [tokenizer, context, tokens, data @ ..] = arguments else {
        return Err("usage: measure bytes|TOKENIZER CONTEXT TOKENS DATA...".into());
    };
    let tokenizer = match tokenizer.as_str() {
        "bytes" => Tokenizer::bytes(),
        path => Tokenizer::open(path.as_ref())?,
    };
    let (context, tokens): (usize, usize) = (context.parse()?, tokens.parse()?);
    let sources = Sources { training: data.iter().map(Into::into).collect(), ..Sources::default() };
    let (mut rows, mut digest) = (Rows::default(), XxHash64::default());
    let mut note = |rows: &Rows| {
        for row in rows.targets.chunks(context) {
            digest.write_i64(row.iter().map(|&token| i64::from(token)).sum());
        }
    };

    let started = cpu_seconds()?;
    let corpus = Corpus::open(&sources, tokenizer)?;
    let opened = cpu_seconds()?;
    let mut training = corpus.training(context, 1, None)?;
    for _ in 0..tokens.div_ceil(ROWS_PER_STEP * context) {
        training.fill(ROWS_PER_STEP, &mut rows)?;
        note(&rows);
    }
    let trained = cpu_seconds()?;
    let mut validation = corpus.validation(context, VALIDATION_TOKENS)?;
    while validation.fill(ROWS_PER_STEP, &mut rows)? > 0 {
        note(&rows);
    }

    eprintln!("{}", corpus.describe());
    eprintln!(
        "CPU time: open {:.2} s, {:.1} M tokens/s, validation {:.2} s; peak memory {:.0} MB",
        opened - started,
        tokens as f64 / 1e6 / (trained - opened),
        cpu_seconds()? - trained,
        peak_megabytes()?,
    );
    println!("digest of the rows: {:016x}", digest.finish());
    Ok(())
}

/// User and system time of all threads.
fn cpu_seconds() -> Result<f64, Box<dyn Error>> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let hundredths = stat.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(hundredths.sum::<Result<f64, _>>()? / 100.0)
}

fn peak_megabytes() -> Result<f64, Box<dyn Error>> {
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
    Ok(peak.ok_or("no VmHWM")?.parse::<f64>()? * 1024.0 / 1e6)
}
