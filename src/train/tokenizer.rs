//! `sgtula tokenizer`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use sgtula_store::{Replacement, destination};
use sgtula_tokenizer::Tokenizer;

use super::job::open_corpus;
use super::options::Options;
use super::print;
use super::progress::log;

#[derive(Args)]
pub struct Arguments {
    /// As for `sgtula train`, whose held-out part is left out [default: a built-in text]
    data: Vec<PathBuf>,
    /// Where to write it
    #[arg(long, value_name = "FILE", default_value = "tokenizer.json")]
    out: PathBuf,
    /// The number of tokens, with the 256 bytes and 9 special ones
    #[arg(long, value_name = "N", default_value_t = 32_768)]
    vocabulary: usize,
    /// The most text to learn from
    #[arg(long, value_name = "N", default_value_t = 2_000_000_000)]
    most_bytes: u64,
    /// Held-out data, so that none of DATA need be. May be repeated
    #[arg(long, value_name = "PATH")]
    validation: Vec<PathBuf>,
    /// The field of JSON Lines, or the column of parquet, that has the text [default: text]
    #[arg(long, value_name = "NAME")]
    text_field: Option<String>,
    /// Replace FILE if it exists
    #[arg(long)]
    overwrite: bool,
    /// End the output with one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Learnt {
    vocabulary: usize,
    bytes: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { ref out, vocabulary, most_bytes, .. } = *arguments;
    let is_free = arguments.overwrite || out.symlink_metadata().is_err();
    ensure!(is_free, "{out:?} already exists; choose another --out, or add --overwrite");
    let failed = || format!("cannot write {out:?}");
    // Found out now, and not after the work.
    let file = destination(out).with_context(failed)?;
    drop(Replacement::begin(&file).with_context(failed)?);
    let (data, validation) = (arguments.data.clone(), arguments.validation.clone());
    let options = Options {
        data,
        validation,
        text_field: arguments.text_field.clone(),
        ..Options::default()
    };
    let corpus = open_corpus(&options, Tokenizer::bytes())?;
    log(format_args!("data: {}", corpus.describe()));

    let (mut bytes, mut failure) = (0, None);
    let documents = corpus.documents().map_while(|document| {
        let mut text = document.map_err(|error| failure = Some(error)).ok()?;
        let room = usize::try_from(most_bytes - bytes).unwrap_or(usize::MAX);
        text.truncate(text.floor_char_boundary(room));
        bytes += text.len() as u64;
        (room >= char::MAX_LEN_UTF8).then_some(text)
    });
    let tokenizer = Tokenizer::train(documents, vocabulary);
    failure.map_or(Ok(()), Err)?;
    let tokenizer = tokenizer?;
    sgtula_store::replace(&file, tokenizer.definition().as_bytes()).with_context(failed)?;

    let learnt = Learnt { vocabulary: tokenizer.vocabulary(), bytes };
    if learnt.vocabulary < vocabulary {
        log(format_args!("the text is too short for {vocabulary} tokens"));
    }
    print(arguments.json, &learnt, |stdout| {
        writeln!(stdout, "wrote {out:?}: {} tokens, from {bytes} bytes", learnt.vocabulary)
    })
}
