//! Several ranks on CPUs.

use crate::{SMALL, Workplace, text};

#[test]
fn a_launch_that_cannot_be_served_is_refused_and_a_batch_script_is_one_rank() {
    let place = Workplace::with(text());
    let run = |command: &str, variables: &str| {
        let variables = variables.split(' ').filter_map(|pair| pair.split_once('='));
        let arguments = format!("{command} text.txt {SMALL} --steps 2 --out run");
        // Open MPI then starts no daemon, and opens no socket.
        let isolated = [("OMPI_MCA_ess_singleton_isolated", "1"), ("OMPI_MCA_btl", "self")];
        let output = place.command(&arguments).envs(variables.chain(isolated)).output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    let without_mpi = if cfg!(feature = "mpi") { "MPI connects 1" } else { "--features mpi" };
    for (command, variables, cause) in [
        ("train", "RANK=0 WORLD_SIZE=2", without_mpi),
        ("train", "RANK=1 WORLD_SIZE=2", without_mpi),
        ("train", "RANK=0 WORLD_SIZE=9", "one context for each rank"),
        ("train", "RANK=2 WORLD_SIZE=2", "RANK is 2"),
        ("compare", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2", "only `sgtula train`"),
    ] {
        let (code, message) = run(command, variables);
        assert!(code == Some(1) && message.contains(cause), "{variables}: {message}");
        assert!(!place.path("run").exists());
    }
    assert_eq!(run("train", "SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_LOCALID=0").0, Some(0));
}

#[cfg(all(feature = "mpi", target_os = "linux"))]
mod under_mpirun {
    use std::fs;
    use std::process::{Child, Command, Stdio};
    use std::time::{Duration, Instant};

    use serde_json::Value;

    use super::*;
    use crate::checkpoints::write_not_a_number;
    use crate::workplace::GENTLE;

    const ENDLESS: &str = "--steps 1000000 --validate-every 0 --out run";

    impl Workplace {
        /// Each rank leaves its process's number in `pid-RANK`. The arguments may use `$rank`.
        fn mpirun(&self, ranks: usize, arguments: &str) -> Command {
            let script = format!(
                "rank=$OMPI_COMM_WORLD_RANK; echo $$ >pid-$rank; \
                 exec \"$0\" train text.txt {SMALL} --backend cpu --threads 1 --json {arguments}"
            );
            let mut command = Command::new("mpirun");
            // Over TCP, as between hosts, and polite to a machine with fewer cores than ranks.
            let flags = "--allow-run-as-root --oversubscribe --bind-to none --timeout 240 \
                --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl self,tcp \
                --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo -n";
            command.current_dir(&self.0).args(flags.split_whitespace()).arg(ranks.to_string());
            command.args(["sh", "-c", &script, env!("CARGO_BIN_EXE_sgtula")]).stdin(Stdio::null());
            command
        }

        /// The summary, which must be printed once, and the log.
        #[track_caller]
        fn train_on(&self, ranks: usize, arguments: &str, code: i32) -> (Value, String) {
            let output = self.mpirun(ranks, arguments).output().unwrap();
            let [out, log] =
                [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
            assert_eq!(output.status.code(), Some(code), "{arguments}: {log}");
            let summaries: Vec<_> =
                out.lines().filter(|line| line.starts_with("{\"status")).collect();
            assert_eq!(summaries.len(), usize::from(code != 1), "{out}");
            (summaries.first().map_or(Value::Null, |line| serde_json::from_str(line).unwrap()), log)
        }

        fn start_two_and_signal_the_second(&self, arguments: &str, signal: &str) -> Child {
            let mut command = self.mpirun(2, arguments);
            let mut job = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            self.wait_for_lines(&mut job, 5);
            let sent = Command::new("kill").args([signal, self.text("pid-1").trim()]).status();
            assert!(sent.unwrap().success());
            job
        }
    }

    #[test]
    fn ranks_give_the_result_of_one() {
        // Three ranks get unequal shares of the eight rows, in unequal numbers of passes.
        for (ranks, flags) in [
            (2, ""),
            (2, "--no-fold --micro-batch-tokens 48"),
            (3, "--micro-batch-tokens 32"),
            (2, "--optimizer adamw"),
            (2, "--optimizer muon"),
        ] {
            let place = Workplace::with(text());
            place.train(&format!("{GENTLE} --stop-at 10 --out whole {flags}"));
            let (summary, log) =
                place.train_on(ranks, &format!("{GENTLE} --stop-at 10 --out run {flags}"), 0);
            assert!(summary["ranks"] == ranks && log.matches("backend: ").count() == 1, "{log}");
            place.assert_runs_agree(1e-5);
        }
    }

    /// The losses would hardly show a wrong scale, since the optimisers divide most of it out.
    #[test]
    fn the_momenta_are_those_of_one_rank() {
        let place = Workplace::with(text());
        for flags in ["", "--no-fold"] {
            let arguments = |out| format!("{} {flags} --out {out}", Workplace::BARELY_MOVING);
            place.train(&arguments("whole"));
            place.train_on(2, &arguments("run"), 0);
            place.assert_same_momenta("whole", "run");
        }
    }

    #[test]
    fn a_checkpoint_resumes_on_any_number_of_ranks() {
        let place = Workplace::with(text());
        place.train(&format!("{GENTLE} --out whole --stop-at 12"));
        place.train(&format!("{GENTLE} --out run --stop-at 3"));
        place.train_on(3, "--resume --out run --stop-at 6", 0);
        place.train_on(2, "--resume --out run --stop-at 9", 0);
        place.train("--resume --out run --stop-at 12");
        place.assert_runs_agree(1e-5);

        place.train("--resume --out run --stop-at 98");
        let (shared, alone) =
            (place.train_on(2, "--resume --out run", 0).0, place.json("eval run"));
        let error = shared["val_bpb"].as_f64().unwrap() - alone["val_bpb"].as_f64().unwrap();
        assert!(error.abs() < 1e-9 && shared["val_bytes"] == alone["val_bytes"], "{shared}");
        assert!(place.path("run/model.safetensors").exists());
    }

    #[test]
    fn a_killed_rank_ends_the_job_and_resuming_gives_the_bits_of_an_unbroken_one() {
        let place = Workplace::with(text());
        let arguments = format!("{ENDLESS} --checkpoint-every 2");
        let mut job = place.start_two_and_signal_the_second(&arguments, "-KILL");
        let start = Instant::now();
        assert!(!job.wait().unwrap().success() && start.elapsed() < Duration::from_secs(60));

        let stop = place.text("run/metrics.jsonl").lines().count() + 3;
        let (_, log) = place.train_on(2, &format!("--resume --out run --stop-at {stop}"), 0);
        assert!(log.contains("resuming after step"), "{log}");
        fs::rename(place.path("run"), place.path("whole")).unwrap();
        place.train_on(2, &format!("{ENDLESS} --stop-at {stop}"), 0);
        place.assert_runs_agree(0.0);
        assert_eq!(place.json("eval run"), place.json("eval whole"));
    }

    #[test]
    fn a_signal_to_one_rank_stops_all_with_a_checkpoint() {
        let place = Workplace::with(text());
        let mut job = place.start_two_and_signal_the_second(ENDLESS, "-TERM");
        assert_eq!(job.wait().unwrap().code(), Some(130));
        let kept = format!("checkpoint of step {} is kept", place.metrics("run").len());
        assert!(place.text("run/report.html").contains(&kept));
    }

    #[test]
    fn all_ranks_end_a_run_that_diverges() {
        let place = Workplace::with(text());
        // Once in the weights, where a step finds it, and once in the state, where only saving does.
        for (tensor, flags, cause) in [
            ("lm_head.weight", "", "the loss is not finite"),
            ("optimizer.lm_head.weight.variance", "--checkpoint-every 1", "state are not finite"),
        ] {
            place.train(&format!("{ENDLESS} --overwrite --stop-at 2 --checkpoint-every 0"));
            write_not_a_number(&place, tensor);
            let (summary, _) = place.train_on(2, &format!("--resume --out run {flags}"), 3);
            assert!(summary["problem"].as_str().unwrap().contains(cause), "{summary}");
        }
    }

    #[test]
    fn ranks_that_differ_are_refused_before_anything_is_written() {
        let place = Workplace::with(text());
        place.write("0.txt", "The same length, ");
        place.write("1.txt", "but another text.");
        for (flags, name) in [
            ("--seed $rank", "seed"),
            ("--validation $rank.txt", "data"),
            ("--validate-every 1$rank", "validate_every"),
        ] {
            let (_, log) = place.train_on(2, &format!("--out run {flags}"), 1);
            assert!(log.contains(&format!("ranks 0 and 1 differ in their {name}")), "{log}");
            assert!(!place.path("run").exists());
        }
    }
}
