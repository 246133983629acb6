//! `sgtula bounds`, as a user runs it.

mod common;

use std::io;

use common::{assert_refused, command, json};
use serde_json::{Value, json};

/// With μ = 1, these are the constants of u = ‖x‖²/2.
const GAUSSIAN: &str = "--semi-convexity 0 --radius 0 --growth-offset 1 --growth-coefficient 1 \
                        --growth-order 1 --dimension 10";

fn bounds(arguments: &str) -> Value {
    json(&mut command(&format!("bounds --json {arguments}")))
}

fn gaussian(arguments: &str) -> Value {
    bounds(&format!("{GAUSSIAN} --mu 1 {arguments}"))
}

fn text(arguments: &str) -> String {
    String::from_utf8(command(&format!("bounds {arguments}")).output().unwrap().stdout).unwrap()
}

#[test]
fn without_arguments_it_bounds_a_double_well() {
    let text = text("");
    let row = |symbol| text.lines().find(|line| line.split_whitespace().next() == Some(symbol));
    assert!(row("R").unwrap().contains(" 10.39 "), "{text}");
    assert!(row("W2").unwrap().contains(" 10^("), "{text}");
    for phrase in ["double well", "is vacuous", "beyond any use", "momentum"] {
        assert!(text.contains(phrase), "{text}");
    }
    assert!(!text.contains('{'));
    assert_eq!(bounds("--dimension 7")["values"]["d"], 7.0);
}

#[test]
fn flags_reach_the_constants_that_the_vectors_give() {
    let cases: Value = serde_json::from_str(include_str!("vectors/bounds.json")).unwrap();
    let own = "--coordinatewise 2 --max-step-size 0.1 --start-moments 2,9,200 --mu 1 \
               --semi-convexity 0.5 --radius 0.1 --growth-offset 1 --growth-coefficient 1.5 \
               --growth-order 2.5 --dimension 3";
    let transformer = "--mu 0.1 transformer --depth 24 --beta 1e12 --start-norm 1000";
    for (name, flags) in [("coordinate variant", own), ("transformer, depth 24", transformer)] {
        let case = cases.as_array().unwrap().iter().find(|case| case["name"] == name).unwrap();
        let found = bounds(flags);
        for (symbol, expected) in case["ln"].as_object().unwrap() {
            let found = found["ln"][symbol].as_str().unwrap();
            let leading = |text: &str| text.chars().take(10).collect::<String>();
            assert_eq!(leading(found), leading(expected.as_str().unwrap()), "{name}: {symbol}");
        }
    }
}

#[test]
fn a_start_beyond_f64_is_kept_as_a_logarithm() {
    let found = gaussian("--start-norm 1e500");
    assert_eq!(found["values"]["E4p"], Value::Null);
    let ln: f64 = found["ln"]["E4p"].as_str().unwrap().parse().unwrap();
    assert!((ln - 2000.0 * 10_f64.ln()).abs() < 1e-9);
}

#[test]
fn the_run_from_corollary_1_meets_its_tolerance() {
    let first = gaussian("--tolerance 0.5");
    assert_eq!(first["vacuous"], true);
    let [step_size, steps] = ["lambda_tol", "N_tol"].map(|symbol| &first["values"][symbol]);
    let second = gaussian(&format!("--step-size {step_size} --steps {steps}"));
    assert!((second["values"]["W2"].as_f64().unwrap() - 0.5).abs() < 1e-9);
    assert_eq!(second["vacuous"], false);
}

#[test]
fn each_caveat_appears_when_it_applies() {
    assert_eq!(gaussian("")["caveats"], json!(["vacuous", "impractical"]));
    assert_eq!(gaussian("--tolerance 100")["caveats"], json!(["vacuous", "trivial_tolerance"]));
    let with_radius = format!("{} --mu 1", GAUSSIAN.replace("--radius 0", "--radius 1"));
    assert_eq!(bounds(&with_radius)["caveats"][2], "conditional_rho");
    assert_eq!(bounds("transformer")["caveats"], json!(["vacuous", "impractical"]));
    assert_eq!(bounds("phase-retrieval")["caveats"][2], "probable_radius");

    let hot = gaussian("--beta 3.99");
    assert_eq!(hot["caveats"][2], "too_hot");
    assert_eq!(hot["ln"]["excess_risk"], Value::Null);
    assert!(text("--beta 3.99").contains("Theorem 2 does not apply"));
}

#[test]
fn the_limits_on_step_and_temperature_allow_equality() {
    for (mu, step, beta) in [(0.1, 2.5, 40.0), (0.2, 1.25, 20.0), (5.0, 0.05, 0.8)] {
        let flags = format!("--mu {mu} --step-size {step} --max-step-size {step} --beta {beta}");
        assert!(bounds(&flags)["ln"]["excess_risk"].is_string(), "{flags}");
    }
}

#[test]
fn the_penalty_changes_only_the_growth_offset() {
    let [plain, sparse] = [0, 2].map(|tau| bounds(&format!("phase-retrieval --penalty {tau}")));
    let value = |found: &Value, symbol| found["values"][symbol].as_f64().unwrap();
    let added = value(&sparse, "m") - value(&plain, "m");
    assert!((added - 2.0 * value(&plain, "d").sqrt()).abs() < 1e-9);
    for symbol in ["L", "R", "K"] {
        assert_eq!(value(&plain, symbol), value(&sparse, symbol));
    }
}

#[test]
fn bad_input_is_refused_by_name() {
    let with = |good, bad| format!("{} --mu 1", GAUSSIAN.replace(good, bad));
    for (arguments, cause) in [
        ("--mu 0", "mu must"),
        ("--mu -1", "--mu"),
        ("--beta nan", "--beta"),
        ("--beta 0", "beta"),
        ("--tolerance 0", "tolerance"),
        ("--step-size 0.26", "1/(4 mu)"),
        ("--max-step-size 0.26", "max_step_size"),
        ("--step-size 0.2 --max-step-size 0.1", "at most max_step_size"),
        ("--steps 2.5", "whole number"),
        ("--steps 1e-400", "whole number"),
        ("--dimension 0", "dimension"),
        ("--coordinatewise 0", "b_c"),
        ("--start-moments 1,2", "three numbers"),
        ("--start-moments 1,2,3 --start-norm 1", "not both"),
        ("--radius 1", "--semi-convexity"),
        (GAUSSIAN, "--mu"),
        (&with("offset 1", "offset 0"), "growth_offset"),
        (&with("order 1", "order 0.5"), "growth_order"),
        (&with("order 1", "order nan"), "growth_order"),
        (&format!("{GAUSSIAN} --mu 1e6 --step-size 1e-9"), "no potential has these constants"),
        ("--dimension 3 transformer", "--dimension"),
        ("transformer --depth 0", "depth"),
        ("transformer --depth 4000000000", "depth"),
        ("transformer --width 200", "head_dim"),
        ("transformer --head-dim 0", "head_dim"),
        ("transformer --norm-floor 0", "norm_floor"),
        ("phase-retrieval --penalty -1", "penalty"),
    ] {
        assert_refused(&mut command(&format!("bounds {arguments}")), cause);
    }
}

#[test]
fn a_closed_pipe_is_an_error_and_no_panic() {
    let closed = io::pipe().unwrap().1;
    assert_refused(command("bounds").stdout(closed), "cannot write the result");
}
