//! NCCL's engine. A test of two ranks runs itself again in a process for each, on a device each.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{self, Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use libtest_mimic::{Failed, Trial};
use sgtula_cuda::{Cuda, CudaOps, DeviceInfo, Error, Nccl, Precision};
use sgtula_gpt::Ranks;

use super::stand_in::{Costs, costs_of};
use crate::interface::{assert_refused, repeating, tests};

type Outcome = Result<(), Failed>;
type Test = (&'static str, fn(&mut Rank) -> Outcome);

/// Holds a rank and an address, in the processes that a test starts.
const PLACE: &str = "SGTULA_TEST_RANK";
const JOB: &[u8] = b"a test";

struct Rank {
    ops: CudaOps,
    number: usize,
    count: usize,
    address: String,
}

impl Rank {
    fn open(number: usize, count: usize, address: &str) -> Result<Self, Failed> {
        let ops = CudaOps::new(&Cuda::open(number as u32)?, Precision::F32)?;
        Ok(Self { ops, number, count, address: address.into() })
    }

    fn join(&self) -> Result<Nccl, Error> {
        Nccl::join(&self.ops, self.number, self.count, &self.address, JOB)
    }
}

pub fn trials(backend: &str) -> Vec<Trial> {
    let devices =
        if is_nccl_installed() { DeviceInfo::all().map_or(0, |all| all.len()) } else { 0 };
    let trial = |count: usize, &(test, run): &Test| {
        let name = format!("{backend}::nccl::{count}::{test}");
        let run_named = |name: String| {
            move || match (count, env::var(PLACE).ok()) {
                (1, _) => run(&mut Rank::open(0, 1, "")?),
                (_, None) => run_in_processes(&name, count),
                (_, Some(place)) => {
                    let (number, address) = place.split_once(' ').ok_or("no address")?;
                    run(&mut Rank::open(number.parse()?, count, address)?)
                }
            }
        };
        Trial::test(name.clone(), run_named(name)).with_ignored_flag(devices < count)
    };
    let alone = [any_count::TESTS, alone::TESTS].concat();
    let pairs = [any_count::TESTS, pair::TESTS].concat();
    alone.iter().map(|test| trial(1, test)).chain(pairs.iter().map(|test| trial(2, test))).collect()
}

#[allow(unsafe_code)]
fn is_nccl_installed() -> bool {
    // SAFETY: NCCL may be loaded at any time. It stays, as the backend would have it.
    unsafe { libloading::Library::new("libnccl.so.2") }.map(std::mem::forget).is_ok()
}

fn run_in_processes(test: &str, count: usize) -> Outcome {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let start = |rank| {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--exact", test]).env(PLACE, format!("{rank} {address}"));
        command.stdout(Stdio::piped()).spawn()
    };
    let mut ranks: Vec<Child> = (0..count).map(start).collect::<Result<_, _>>()?;
    let deadline = Instant::now() + Duration::from_secs(60);
    let is_running = |rank: &mut Child| matches!(rank.try_wait(), Ok(None));
    while ranks.iter_mut().any(is_running) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(10));
    }
    let mut failures = String::new();
    for (number, mut rank) in ranks.into_iter().enumerate() {
        rank.kill()?;
        let process::Output { status, stdout, .. } = rank.wait_with_output()?;
        if !status.success() {
            failures += &format!("rank {number}, {status}:{}", String::from_utf8_lossy(&stdout));
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.into()) }
}

mod any_count {
    use super::*;

    tests![means_are_ordered_without_the_host, gathers_keep_the_ranks_order];

    /// Copies that nothing waits for come before and after each mean. One mean is large enough to be
    /// queued at once, and each leaves its buffer's last value alone.
    fn means_are_ordered_without_the_host(rank: &mut Rank) -> Outcome {
        let mut nccl = rank.join()?;
        let Rank { ops, number, count, .. } = rank;
        let mut tensors = Vec::new();
        for len in [2, 1000, (4 << 20) + 1, 8, 251] {
            let own = ops.stream().upload(&repeating(len, (1 + 2 * *number) as f32))?;
            tensors.push((len, own, ops.stream().zeros(len)?, ops.stream().zeros::<f32>(len)?));
        }
        for _step in 0..2 {
            let (outcome, costs) = costs_of(|| -> Outcome {
                for (len, own, shared, _) in &mut tensors {
                    ops.stream().copy(&*own, &*shared)?;
                    nccl.start_mean(ops, shared, *len - 1)?;
                }
                nccl.finish_means(ops)?;
                Ok(tensors
                    .iter()
                    .try_for_each(|(.., shared, seen)| ops.stream().copy(shared, seen))?)
            });
            outcome?;
            assert_eq!(costs.unwrap_or_default(), Costs::default());
            for (len, own, _, seen) in &tensors {
                let (mut seen, mean) =
                    (ops.stream().download(seen)?, repeating(*len, *count as f32));
                assert_eq!(seen.pop(), ops.stream().download(own)?.pop());
                let is_mean = seen.iter().zip(mean).all(|(seen, mean)| (seen - mean).abs() < 1e-6);
                assert!(is_mean, "a mean of {len} values is wrong");
                let bits: Vec<u8> =
                    seen.iter().take(1000).flat_map(|value| value.to_ne_bytes()).collect();
                assert!(nccl.gather(&bits)? == bits.repeat(*count), "the ranks' bits differ");
            }
        }
        Ok(())
    }

    fn gathers_keep_the_ranks_order(rank: &mut Rank) -> Outcome {
        let mut nccl = rank.join()?;
        assert_eq!((nccl.rank(), nccl.count()), (rank.number, rank.count));
        for len in [3, 0, 1 << 20] {
            let expected: Vec<u8> =
                (0..rank.count as u8).flat_map(|from| vec![from; len]).collect();
            assert!(nccl.gather(&vec![rank.number as u8; len])? == expected);
        }
        Ok(())
    }
}

mod alone {
    use super::*;

    tests![bad_places_and_lengths_are_refused];

    fn bad_places_and_lengths_are_refused(rank: &mut Rank) -> Outcome {
        let join = |number, count, address| Nccl::join(&rank.ops, number, count, address, JOB);
        assert_refused(join(2, 2, ""), "less than the number of ranks");
        assert_refused(join(0, 0, ""), "the number of ranks");
        assert_refused(join(1, 2, "127.0.0.1"), "cannot reach rank 0 at 127.0.0.1");

        let taken = TcpListener::bind("127.0.0.1:0")?;
        let address = taken.local_addr()?.to_string();
        assert_refused(join(0, 2, &address), "cannot listen at");
        let other_service = thread::spawn(move || taken.accept()?.0.write_all(b"HTTP/1.1 400\r\n"));
        assert_refused(join(1, 2, &address), "is not rank 0");
        other_service.join().expect("no panic")?;

        let (mut nccl, mut buffer) = (rank.join()?, rank.ops.stream().zeros(4)?);
        assert_refused(nccl.start_mean(&mut rank.ops, &mut buffer, 5), "inside its buffer");
        Ok(())
    }
}

mod pair {
    use super::*;

    tests![
        strangers_are_turned_away,
        a_repeated_rank_is_turned_away,
        ranks_out_of_step_are_told_so,
        the_death_of_rank_0_ends_a_wait,
        the_death_of_rank_1_ends_a_wait,
    ];

    fn strangers_are_turned_away(rank: &mut Rank) -> Outcome {
        let mut strays = Vec::new();
        if rank.number == 1 {
            let join = |count, job| Nccl::join(&rank.ops, 1, count, &rank.address, job);
            assert_refused(join(2, b"another test"), "it belongs to another job");
            for text in ["", "GET / HTTP/1.1\r\n\r\n"] {
                strays.push(TcpStream::connect(&rank.address)?);
                strays.last().expect("just pushed").write_all(text.as_bytes())?;
            }
            assert_refused(join(3, JOB), "it counts 3 ranks, and rank 0 counts 2");
        }
        assert_eq!(rank.join()?.gather(&[rank.number as u8])?, [0, 1]);
        Ok(())
    }

    /// Of three ranks, two say that they are rank 1. Rank 2 never comes.
    fn a_repeated_rank_is_turned_away(rank: &mut Rank) -> Outcome {
        let (sender, outcomes) = std::sync::mpsc::channel();
        for number in [0, 1, 1].into_iter().filter(|_| rank.number == 1) {
            let (sender, address) = (sender.clone(), rank.address.clone());
            thread::spawn(move || -> Outcome {
                let rank = Rank { number, ..Rank::open(1, 3, &address)? };
                Ok(sender.send(rank.join().map(drop))?)
            });
        }
        drop(sender);
        outcomes
            .iter()
            .take(1)
            .for_each(|first| assert_refused(first, "another process has that rank"));
        Ok(())
    }

    fn ranks_out_of_step_are_told_so(rank: &mut Rank) -> Outcome {
        assert_refused(rank.join()?.gather(&vec![0; rank.number]), "rank 1 gathers 1 bytes");
        Ok(())
    }

    fn the_death_of_rank_0_ends_a_wait(rank: &mut Rank) -> Outcome {
        outlive(0, rank)
    }

    fn the_death_of_rank_1_ends_a_wait(rank: &mut Rank) -> Outcome {
        outlive(1, rank)
    }

    /// The survivor waits for the device, behind a mean that the other never starts.
    fn outlive(victim: usize, rank: &mut Rank) -> Outcome {
        let (mut nccl, mut buffer) = (rank.join()?, rank.ops.stream().zeros(100)?);
        let mut step = |nccl: &mut Nccl| -> Result<_, sgtula_gpt::Error> {
            nccl.start_mean(&mut rank.ops, &mut buffer, 100)?;
            nccl.finish_means(&mut rank.ops)?;
            rank.ops.stream().synchronise()?;
            nccl.gather(&[])
        };
        step(&mut nccl)?;
        if nccl.rank() == victim {
            thread::sleep(Duration::from_millis(200));
            process::exit(0);
        }
        for _ in 0..2 {
            assert_refused(step(&mut nccl), &format!("rank {victim} has left the job"));
        }
        Ok(())
    }
}
