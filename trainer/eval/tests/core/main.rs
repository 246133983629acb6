//! Bundles written here, scored by a model whose answers are known.

mod reading;
mod scoring;

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;

use sgtula_cpu::{Cpu, CpuOps};
use sgtula_eval::{Bundle, Error, Scores, evaluate};
use sgtula_gpt::{Model, Shape};
use sgtula_tokenizer::Tokenizer;
use tempfile::TempDir;

type Files = BTreeMap<String, Vec<u8>>;

const MANIFEST: &str = "core.yaml";
const BASELINES: &str = "eval_meta_data.csv";
const CHOICES: &str = "eval_data/quiz/choices.jsonl";
const SCHEMAS: &str = "eval_data/schemas.jsonl";
const ENDINGS: &str = "eval_data/endings.jsonl";

/// The model of [`echo`] gets 3 of 4 choices, 1 of 2 schemas and 1 of 4 endings right.
fn sample() -> Files {
    let manifest = r#"icl_tasks:
-
  label: choices
  dataset_uri: quiz/choices.jsonl
  num_fewshot: [10]
  icl_task_type: multiple_choice
  continuation_delimiter: "\nA: x"
  has_categories: true
-
  label: schemas
  dataset_uri: schemas.jsonl
  num_fewshot: [0, 5]
  icl_task_type: schema
  continuation_delimiter: ""
-
  label: endings
  dataset_uri: ./endings.jsonl
  num_fewshot: [1]
  icl_task_type: language_modeling
  continuation_delimiter: ""
"#;
    let baselines = r#"Eval Task,Task Type,Random baseline,Description
unused,other,,"Has no baseline, and “needs” none"
choices,multiple choice,50,
schemas,schema,60.0,
endings,language modeling,0,
"#;
    let choices = r#"{"query": "One?", "choices": ["yx", "xx"], "gold": 1, "category": "extra"}
{"query": "Two?", "choices": ["y", "xxxxxxxxy"], "gold": 1}
{"query": "Three?", "choices": ["xy", "xy"], "gold": 0}
{"query": "Four?", "choices": ["x", "y"], "gold": 1}
"#;
    let schemas = r#"{"context_options": ["d", "longer b"], "continuation": "cc", "gold": 1}
{"context_options": ["é", "é"], "continuation": "c", "gold": 1}
"#;
    let endings = r#"{"context": " one a \u001f\n", "continuation": "aaa"}
{"context": "two b", "continuation": "bbc"}
{"context": "three c", "continuation": "dd"}
{"context": "four", "continuation": ""}
"#;
    let names = [MANIFEST, BASELINES, CHOICES, SCHEMAS, ENDINGS].map(String::from);
    names.into_iter().zip([manifest, baselines, choices, schemas, endings].map(Vec::from)).collect()
}

fn folder(files: &Files, prefix: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(prefix).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

fn open(files: &Files) -> Result<Bundle, Error> {
    Bundle::open(folder(files, "").path())
}

/// With a positive `gain`, it expects each byte to repeat the one before.
fn echo(context: usize, vocabulary: usize, gain: f32) -> (CpuOps, Model<CpuOps>) {
    let mut ops = CpuOps::new(Cpu::single_threaded());
    let window_pattern = "L".into();
    let shape =
        Shape { depth: 1, width: 32, heads: 1, kv_heads: 1, context, vocabulary, window_pattern };
    // A token's row spells its bits.
    let bit = |at: usize| if (at / 32) >> (at % 8) & 1 == 1 { 1.0 } else { -1.0 };
    let model = Model::with_weights(&mut ops, shape, |parameter, values| {
        let value = |at| match parameter.name.as_str() {
            "transformer.wte.weight" => bit(at),
            "lm_head.weight" => gain * bit(at),
            "resid_lambdas" => 1.0,
            _ => 0.0,
        };
        values.iter_mut().enumerate().for_each(|(at, slot)| *slot = value(at));
        Ok::<_, Error>(())
    });
    (ops, model.unwrap())
}

fn score(
    (mut ops, model): (CpuOps, Model<CpuOps>),
    bundle: &Bundle,
    most: Option<usize>,
) -> Result<Scores, Error> {
    evaluate(&mut ops, &model, &Tokenizer::bytes(), bundle, most, |_| ControlFlow::Continue(()))
}

fn echo_scores(bundle: &Bundle) -> Scores {
    score(echo(128, 256, 0.3), bundle, None).unwrap()
}
