//! `sgtula sample`, run as users run it.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{assert_refused, command, json, last_line};
use npyz::num_complex::Complex64;
use serde_json::Value;
use sgtula_sampler::synthetic::{SparseRegression, SparseSignal};
use tempfile::TempDir;

fn sample(directory: &TempDir, arguments: &str) -> Command {
    let mut command = command(&format!("sample {arguments}"));
    command.current_dir(directory);
    command
}

fn with_file(name: &str, text: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(name), text).unwrap();
    directory
}

fn array(path: &Path) -> (Vec<u64>, Vec<f64>) {
    let array = npyz::NpyFile::new(fs::File::open(path).unwrap()).unwrap();
    (array.shape().to_vec(), array.into_vec().unwrap())
}

fn figures(result: &Value, name: &str) -> Vec<f64> {
    result["statistics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|quantity| quantity[name].as_f64().unwrap())
        .collect()
}

/// Three predictors in unlike units, and y = 7 + 20 · the second + noise of sd 2.
fn regression_rows() -> Vec<[f64; 4]> {
    let table = SparseRegression::new([400, 3], 1, 0.5, 1);
    let rows = table.predictors.chunks(3).zip(&table.responses);
    rows.map(|(x, y)| {
        let dose = 5.0 + 0.1 * x[1];
        [1e4 * x[0], dose, 7.0 + 20.0 * dose + y - table.truth[1] * x[1], x[2] - 300.0]
    })
    .collect()
}

fn regression_file() -> String {
    let rows =
        regression_rows().into_iter().map(|row| row.map(|cell| format!("{cell:.5}")).join(","));
    ["=cmd|x,<script>,y,\"a,b;=1\"".to_string()]
        .into_iter()
        .chain(rows)
        .map(|line| line + "\n")
        .collect()
}

#[test]
fn recovers_a_sparse_signal_from_where_ula_blows_up() {
    let output = command("sample --json").output().unwrap();
    assert!(
        output.status.success()
            && String::from_utf8_lossy(&output.stderr)
                .contains("ULA with step size 0.01 overflows")
    );
    let result = last_line(&output.stdout);
    assert!(result["converged"] == true && result["relative_error"].as_f64().unwrap() < 0.02);
}

#[test]
fn recovers_signals_from_a_users_measurements() {
    let signal = SparseSignal::new(8, 2, 120, 2);
    let rows = || signal.real.chunks(8).zip(signal.imaginary.chunks(8)).zip(&signal.magnitudes);
    let complex = rows().map(|((p, q), y)| {
        p.iter().zip(q).map(|(p, q)| format!("{p}{q:+}j,")).collect::<String>()
            + &format!("{}\n", 50.0 * y)
    });
    let real = rows().map(|((p, _), _)| {
        let magnitude = p.iter().zip(&signal.truth).map(|(p, z)| 50.0 * p * z).sum::<f64>().abs();
        p.iter().map(|p| format!("{p},")).collect::<String>() + &format!("{magnitude}\n")
    });
    for (text, dimension) in [(complex.collect::<String>(), 16), (real.collect(), 8)] {
        let directory = with_file("measured.csv", &text);
        let means =
            figures(&json(&mut sample(&directory, "phase-retrieval measured.csv --json")), "mean");
        assert_eq!(means.len(), dimension);
        assert!(
            means
                .iter()
                .zip(&signal.truth)
                .all(|(mean, z)| (mean.abs() - 50.0 * z.abs()).abs() < 1.5),
            "{means:?}"
        );
        let mut bounds = command("bounds phase-retrieval measured.csv --json");
        assert_eq!(
            bounds.current_dir(&directory).output().unwrap().status.success(),
            dimension == 16
        );
    }
}

/// A dense signal with phases all round the circle, measured as y = |Az|.
#[test]
fn a_complex_signal_is_not_conjugated_and_a_bad_fit_is_flagged() {
    let matrix = SparseSignal::new(6, 1, 90, 3);
    let signal: Vec<Complex64> =
        (0..6).map(|index| Complex64::from_polar(1.0, f64::from(index))).collect();
    let file = |power: i32| -> String {
        let line = |(p, q): (&[f64], &[f64])| {
            let row: Vec<_> = p.iter().zip(q).map(|(&p, &q)| Complex64::new(p, q)).collect();
            let magnitude = row.iter().zip(&signal).map(|(a, z)| a * z).sum::<Complex64>().norm();
            row.iter().map(|a| format!("{a},")).collect::<String>()
                + &format!("{}\n", magnitude.powi(power))
        };
        matrix.real.chunks(6).zip(matrix.imaginary.chunks(6)).map(line).collect()
    };
    for flags in ["", "--penalty 0.05"] {
        let means = figures(
            &json(&mut sample(
                &with_file("a.csv", &file(1)),
                &format!("phase-retrieval a.csv --json {flags}"),
            )),
            "mean",
        );
        let overlap: Complex64 = (0..6)
            .map(|index| Complex64::new(means[index], -means[index + 6]) * signal[index])
            .sum();
        assert!((overlap.norm() / 6.0 - 1.0).abs() < 0.01, "{overlap}");
    }
    let output = sample(&with_file("a.csv", &file(2)), "phase-retrieval a.csv --max-thin 64")
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(3)
            && String::from_utf8_lossy(&output.stdout).contains("not their squares")
    );
}

#[test]
fn a_run_does_not_resume_on_a_file_in_other_units() {
    let directory = with_file(
        "data.csv",
        "x,y\n1,2.5\n2,2.75\n4,5.5\n8,7.25\n16,17.5\n32,30.5\n-8,-6.5\n0,1.5\n",
    );
    json(&mut sample(&directory, "lasso data.csv --out run --json"));
    fs::write(
        directory.path().join("data.csv"),
        "x,y\n2,2.5\n4,2.75\n8,5.5\n16,7.25\n32,17.5\n64,30.5\n-16,-6.5\n0,1.5\n",
    )
    .unwrap();
    assert_refused(&mut sample(&directory, "lasso data.csv --out run --resume"), "other data");
}

#[test]
fn a_regression_gives_its_coefficients_in_the_files_units_and_writes_them() {
    let directory = with_file("data.csv", &regression_file());
    let result = json(&mut sample(&directory, "lasso data.csv --response y --out run --json"));
    let (means, sds) = (figures(&result, "mean"), figures(&result, "sd"));
    for ((mean, sd), truth) in means.iter().zip(&sds).zip([0.0, 20.0, 0.0, 7.0, 2.0]) {
        assert!((mean - truth).abs() < 3.0 * sd, "{means:?} and {sds:?}");
    }
    assert!(sds[0] < 2e-5 && (1.0..1.6).contains(&sds[1]), "{sds:?}");

    let out = directory.path().join("run");
    let (shape, draws) = array(&out.join("draws.npy"));
    assert_eq!(shape, [4, 1000, 5]);
    assert!((draws.iter().skip(1).step_by(5).sum::<f64>() / 4000.0 - means[1]).abs() < 1e-10);
    let mut table = csv::Reader::from_path(out.join("draws.csv")).unwrap();
    let names = [
        "chain",
        "draw",
        "coefficient[=cmd|x]",
        "coefficient[<script>]",
        "coefficient[a,b;'=1]",
        "intercept",
        "sigma",
    ];
    assert_eq!(table.headers().unwrap(), &names[..]);
    let rows: Vec<Vec<f64>> = table.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows[3999][..2], [3.0, 999.0]);
    assert!(rows.iter().flat_map(|row| &row[2..]).eq(&draws));
    let page = fs::read_to_string(out.join("report.html")).unwrap();
    assert!(
        page.contains("coefficient[&lt;script&gt;]")
            && !page.contains("<script>")
            && page.contains("<svg")
    );
}

#[test]
fn many_draws_reach_the_csv_in_order() {
    let directory = tempfile::tempdir().unwrap();
    let arguments = "double-well --dimension 13 --draws 3001 --threads 2 --out run --json";
    json(&mut sample(&directory, arguments));
    let (_, draws) = array(&directory.path().join("run/draws.npy"));
    let mut table = csv::Reader::from_path(directory.path().join("run/draws.csv")).unwrap();
    let rows: Vec<(usize, usize, Vec<f64>)> = table.deserialize().map(Result::unwrap).collect();
    let expected =
        (0..).zip(draws.chunks(13)).map(|(at, draw)| (at / 3001, at % 3001, draw.into()));
    assert!(rows.len() == 4 * 3001 && rows.into_iter().eq(expected));
}

#[test]
fn a_spreadsheets_file_gives_the_clean_result() {
    let directory = with_file("clean.csv", &regression_file());
    let rows = regression_rows()
        .into_iter()
        .map(|row| row.map(|cell| format!("{cell:.5}").replace('.', ",")).join(";"));
    let saved = format!(
        "\u{feff}Trial 7;;;\r\n;;;\r\na;b;y;c\r\n{}\r\n;;;\r\n",
        rows.collect::<Vec<_>>().join("\r\n")
    );
    fs::write(directory.path().join("saved.csv"), saved).unwrap();
    let [clean, saved] = ["clean", "saved"].map(|name| {
        json(&mut sample(&directory, &format!("lasso {name}.csv --response 3 --json")))
    });
    assert_eq!(clean["statistics"], saved["statistics"]);
}

#[test]
fn results_are_never_overwritten_and_a_run_extends() {
    let directory = tempfile::tempdir().unwrap();
    json(&mut sample(&directory, "logistic --out run --json"));
    let draws = || array(&directory.path().join("run/draws.npy"));
    let (_, first) = draws();
    assert_refused(&mut sample(&directory, "logistic --out run"), "already exists");
    assert_refused(
        &mut sample(&directory, "logistic --out run --resume --penalty 2"),
        "another potential",
    );
    assert_refused(&mut sample(&directory, "logistic --out elsewhere --resume"), "cannot read");
    json(&mut sample(&directory, "logistic --out run --resume --draws 1200 --json"));
    let (shape, longer) = draws();
    assert!(shape == [4, 1200, 21] && longer.starts_with(&first[..21_000]));
}

#[test]
fn runs_stored_in_format_1_open_whole() {
    for keep in ["draws", "summaries"] {
        let directory = tempfile::tempdir().unwrap();
        let chains = directory.path().join("run/chains");
        fs::create_dir_all(&chains).unwrap();
        for file in fs::read_dir(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors/chains-1").join(keep),
        )
        .unwrap()
        .map(Result::unwrap)
        {
            fs::copy(file.path(), chains.join(file.file_name())).unwrap();
        }
        let arguments = format!(
            "double-well --dimension 2 --chains 2 --keep {keep} --out run --resume --json --draws"
        );
        let stored = sample(&directory, &format!("{arguments} 20")).output().unwrap();
        let means = figures(&last_line(&stored.stdout), "mean");
        assert!(
            (means[0] - 0.532746686544605).abs() < 1e-14
                && (means[1] - 0.045388600513789).abs() < 1e-14
        );
        assert_eq!(json(&mut sample(&directory, &format!("{arguments} 3000")))["converged"], true);
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_a_run_that_can_be_resumed() {
    let directory = tempfile::tempdir().unwrap();
    let arguments = "double-well --thin 400 --json --out";
    let child = sample(&directory, &format!("{arguments} stopped"))
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let draws = directory.path().join("stopped/chains/chain-0.f64");
    while fs::metadata(&draws).map_or(true, |file| file.len() == 0) {
        std::thread::yield_now();
    }
    assert!(
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -INT {}", child.id()))
            .status()
            .unwrap()
            .success()
    );
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.code() == Some(130)
            && String::from_utf8_lossy(&output.stderr).contains("--resume")
    );
    let [resumed, whole] = ["stopped --resume", "whole"]
        .map(|out| json(&mut sample(&directory, &format!("{arguments} {out}"))));
    assert_eq!(resumed["statistics"], whole["statistics"]);
}

#[test]
fn a_run_that_has_not_converged_says_so_first_and_fails() {
    let directory = tempfile::tempdir().unwrap();
    let output =
        sample(&directory, "double-well --dimension 1 --beta 200 --out run").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.code() == Some(3)
            && text.starts_with("NOT CONVERGED")
            && text.contains("separate modes")
    );
    assert!(
        fs::read_to_string(directory.path().join("run/report.html"))
            .unwrap()
            .contains("separate modes")
    );
}

#[test]
fn deblurring_gives_each_pixels_mean_and_sd() {
    let row = "0 ".repeat(7) + &"1 ".repeat(7) + "\n";
    let sharp = with_file("image.txt", &row.repeat(9).replace('0', "0.0"));
    json(&mut sample(&sharp, "deblur image.txt --blur 0 --noise 0.05 --out run --json"));
    let [(shape, means), (_, sds)] =
        ["mean", "sd"].map(|name| array(&sharp.path().join(format!("run/{name}.npy"))));
    assert_eq!(shape, [9, 14]);
    assert!(
        means
            .iter()
            .enumerate()
            .all(|(pixel, mean)| (mean - f64::from(pixel % 14 >= 7)).abs() < 0.05)
    );
    assert!(sds.iter().all(|sd| (0.025..0.05).contains(sd)), "{sds:?}");
    assert_eq!(
        fs::read_to_string(sharp.path().join("run/report.html"))
            .unwrap()
            .matches("image/png")
            .count(),
        3
    );
}

#[test]
fn minimising_gives_the_lassos_exact_zeros() {
    let directory = with_file("data.csv", &regression_file());
    let result = json(&mut sample(
        &directory,
        "lasso data.csv --response y --penalty 80 --minimise --out run --json",
    ));
    let (_, minimum) = array(&directory.path().join("run/minimum.npy"));
    assert!(
        minimum[0].abs() < 1e-12 && minimum[1] > 10.0 && minimum[2].abs() < 1e-8,
        "{minimum:?}"
    );
    assert_eq!(result["values"].as_array().unwrap().len(), 8);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let directory =
        with_file("data.csv", "ones,x,y\n1,0.5,-2.5\n1,1.5,4.5\n1,-0.5,0.5\n1,3.5,1.5\n");
    fs::write(directory.path().join("three.csv"), "x,y\n0.5,0\n1.5,1\n-2.5,2\n0.25,1\n").unwrap();
    for (arguments, cause) in [
        ("lasso data.csv", "\"ones\" is the same in every row"),
        ("lasso data.csv --response z", "no column is called \"z\""),
        ("lasso missing.csv", "missing.csv"),
        ("logistic three.csv", "must take two values"),
        ("phase-retrieval data.csv", "row 1 of the data is negative"),
        ("deblur data.csv", "--blur"),
        ("deblur data.csv --blur 9 --noise 1", "a third of the image's shorter side"),
        ("double-well --dimension 100000000", "GB of memory"),
        ("double-well --dimension 0", "dimension"),
        ("double-well --scad 1", "--scad needs a --penalty"),
        ("double-well --chains 0", "chains must be"),
        ("double-well --beta nan", "--beta"),
        ("double-well --resume", "--out"),
        ("double-well --minimise --draws 5", "cannot be used with"),
        (
            "double-well --method ula --step-size 0.1 --preconditioner none --start 100",
            "ULA blew up",
        ),
    ] {
        assert_refused(&mut sample(&directory, arguments), cause);
    }
}

#[test]
fn what_a_gpu_cannot_do_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    for (arguments, cause) in [
        ("--device 0", "needs --backend wgpu"),
        ("lasso --backend wgpu", "only the models"),
        ("--backend wgpu --method metropolis", "--method metropolis needs --backend cpu"),
        ("--backend wgpu --keep draws", "--keep draws needs"),
        ("--backend wgpu --minimise", "--minimise needs"),
        ("--backend wgpu --out run --resume", "--resume needs --backend cpu"),
        ("--backend wgpu --threads 2", "--threads needs"),
        ("--backend wgpu --preconditioner none", "--preconditioner none needs"),
        ("phase-retrieval a.csv --backend wgpu --split-penalty", "--split-penalty needs"),
        ("double-well --backend wgpu --penalty 1 --scad 1", "--scad needs --backend cpu"),
        #[cfg(not(feature = "wgpu"))]
        ("double-well --backend wgpu --out run", "--features wgpu"),
        #[cfg(feature = "wgpu")]
        ("double-well --backend wgpu --dimension 1000 --out run", "from 1 to 512"),
        #[cfg(feature = "wgpu")]
        ("double-well --backend wgpu --device 0 --chains 4 --out run", "chains must be from 16"),
    ] {
        assert_refused(&mut sample(&directory, arguments), cause);
    }
    assert!(!directory.path().join("run").exists());
}

/// These fail where there is no adapter, not even a software one.
#[cfg(feature = "wgpu")]
mod wgpu {
    use super::*;

    const ON_GPU: &str = "--backend wgpu --device 0 --chains 16";

    /// The CPU's chains are exact, and the GPU's are tuned to a bias of 2%.
    fn assert_agrees_with_the_cpu(directory: &TempDir, model: &str) {
        let exact = json(&mut sample(directory, &format!("{model} --draws 10000 --json")));
        let found = json(&mut sample(directory, &format!("{model} {ON_GPU} --out run --json")));
        assert_eq!(found["names"], exact["names"]);
        let [means, sds, exact_means, exact_sds] =
            [(&found, "mean"), (&found, "sd"), (&exact, "mean"), (&exact, "sd")]
                .map(|(result, name)| figures(result, name));
        for (index, sd) in exact_sds.into_iter().enumerate() {
            assert!((means[index] - exact_means[index]).abs() < 0.08 * sd, "{found}\n{exact}");
            assert!((sds[index] / sd - 1.0).abs() < 0.06, "{found}\n{exact}");
        }
        let written = |name| directory.path().join("run").join(name).exists();
        assert!(written("summary.csv") && written("report.html") && !written("draws.npy"));
    }

    #[test]
    fn the_double_well_agrees_with_the_cpu() {
        let model = "double-well --dimension 2 --penalty 0.5 --beta 2";
        assert_agrees_with_the_cpu(&tempfile::tempdir().unwrap(), model);
    }

    #[test]
    fn phase_retrieval_agrees_with_the_cpu() {
        let SparseSignal { real, imaginary, magnitudes, .. } = SparseSignal::new(2, 1, 16, 1);
        let entry = |index: usize| format!("{}{:+}j", real[index], -imaginary[index]);
        let row = |k: usize| format!("{},{},{}\n", entry(2 * k), entry(2 * k + 1), magnitudes[k]);
        let directory = with_file("a.csv", &(0..16).map(row).collect::<String>());
        assert_agrees_with_the_cpu(&directory, "phase-retrieval a.csv --penalty 0.002");
    }

    #[test]
    fn a_large_step_size_fails_the_run() {
        let arguments = format!("double-well --dimension 1 {ON_GPU} --step-size 0.2");
        let output = command(&format!("sample {arguments}")).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.code() == Some(3) && text.contains("draws are biased"), "{text}");
    }
}
