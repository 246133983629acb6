//! The bounds against high-precision values, for every `bounds*.json` in `vectors/`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value;
use sgtula_sampler::bounds::{
    Assumptions, Bounds, Measurements, Moments, RadiusBasis, Row, Run, Taming, Tower, Transformer,
};

#[derive(Deserialize)]
struct Case {
    name: String,
    inputs: Value,
    /// By symbol. None where it does not apply.
    ln: BTreeMap<String, Option<String>>,
}

#[test]
fn every_constant_matches_every_vector_file() {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors")).unwrap();
    let mut checked = 0;
    for file in files.map(Result::unwrap) {
        let name = file.file_name().to_string_lossy().into_owned();
        if name.starts_with("bounds") && name.ends_with(".json") {
            // Straight to stdout, which the harness does not hide, and before any failure.
            write!(io::stdout(), "{name}: ").unwrap();
            let cases: Vec<Case> = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
            let used = cases.iter().map(check).reduce(f64::max).expect("it has no cases");
            writeln!(io::stdout(), "{} cases, {used:.1e} of the tolerance", cases.len()).unwrap();
            checked += 1;
        }
    }
    assert!(checked > 0, "no vectors were found");
}

/// Returns the largest share of the tolerance that any value used.
fn check(Case { name, inputs, ln }: &Case) -> f64 {
    let (assumptions, mut rows) = potential(inputs);
    let bounds =
        Bounds::new(&assumptions, &run(inputs)).unwrap_or_else(|error| panic!("{name}: {error}"));
    rows.extend([assumptions.rows(), bounds.constants.rows(), bounds.rows()].concat());
    let shares = ln.iter().map(|(symbol, expected)| {
        let row = rows.iter().find(|row| row.symbol == symbol);
        let row = row.unwrap_or_else(|| panic!("{name}: {symbol} is not computed"));
        let found = row.value.map(|value| value.ln().to_string());
        let used = match (&found, expected) {
            (Some(found), Some(expected)) => share_of_tolerance(found, expected),
            (None, None) => 0.0,
            _ => f64::INFINITY,
        };
        assert!(used <= 1.0, "{name}: ln {symbol} is {found:?}, not {expected:?}");
        used
    });
    shares.reduce(f64::max).expect("the case has no values")
}

fn share_of_tolerance(found: &str, expected: &str) -> f64 {
    // What precedes the top holds the height and, if there is an exponential, the sign.
    let [(found_stack, found), (expected_stack, expected)] = [found, expected].map(|text| {
        let (stack, top) = text.trim_end_matches(')').rsplit_once('(').unwrap_or(("", text));
        (stack, top.parse::<f64>().unwrap())
    });
    if found_stack != expected_stack {
        f64::INFINITY
    } else if found == expected {
        // Both may be the logarithm of zero.
        0.0
    } else {
        (found - expected).abs() / (1e-9 * expected.abs().max(1.0))
    }
}

/// Reads a JSON number or a decimal string.
#[track_caller]
fn read<T: FromStr>(value: &Value) -> T {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    text.parse().unwrap_or_else(|_| panic!("cannot read {value}"))
}

fn run(inputs: &Value) -> Run {
    let input = |key: &str| read::<Tower>(&inputs[key]);
    Run {
        taming: match inputs["variant"].as_str() {
            Some("uniform") => Taming::Uniform,
            Some("coordinate") => Taming::Coordinatewise { dissipativity: input("b_c") },
            other => panic!("unknown variant {other:?}"),
        },
        inverse_temperature: input("beta"),
        step_size: input("lambda"),
        max_step_size: (!inputs["lambda0"].is_null()).then(|| input("lambda0")),
        steps: input("n"),
        start: Moments { second: input("E2"), order_2p: input("E2p"), order_4p: input("E4p") },
        tolerance: input("tol"),
    }
}

/// The assumptions, and any rows that lead to them.
fn potential(inputs: &Value) -> (Assumptions, Vec<Row>) {
    let mu = read(&inputs["mu"]);
    if let Some(inputs) = inputs.get("transformer") {
        let curvature = transformer(inputs).curvature(mu).unwrap();
        return (curvature.assumptions, curvature.rows());
    }
    if let Some(inputs) = inputs.get("phase_retrieval") {
        return (phase_retrieval(inputs, mu), Vec::new());
    }
    let assumptions = Assumptions {
        semi_convexity: read(&inputs["L"]),
        mu,
        radius: read(&inputs["R"]),
        radius_basis: RadiusBasis::Assumed,
        growth_offset: read(&inputs["m"]),
        growth_coefficient: read(&inputs["K"]),
        growth_order: read(&inputs["p"]),
        // It may be written as 1e6.
        dimension: read::<f64>(&inputs["d"]) as u64,
    };
    (assumptions, Vec::new())
}

fn transformer(inputs: &Value) -> Transformer {
    let width = read(&inputs["d_m"]);
    Transformer {
        depth: read(&inputs["depth"]),
        width,
        head_dim: width / read::<u32>(&inputs["heads"]),
        vocabulary: read(&inputs["vocab"]),
        norm_floor: read(&inputs["eps"]),
        softcap: read(&inputs["tau"]),
        attention_scale: read(&inputs["c_qk"]),
        regulariser: read(&inputs["eta"]),
    }
}

fn phase_retrieval(inputs: &Value, mu: Tower) -> Assumptions {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().unwrap().iter()
    }
    let [real, imaginary]: &[Vec<_>; 2] = &[0, 1]
        .map(|part| items(&inputs["a"]).flat_map(items).map(|entry| read(&entry[part])).collect());
    let magnitudes: &Vec<_> = &items(&inputs["y_squared"]).map(read).map(f64::sqrt).collect();
    Measurements { real, imaginary, magnitudes }.assumptions(read(&inputs["tau"]), mu).unwrap()
}
