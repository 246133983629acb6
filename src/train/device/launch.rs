//! Which rank this process is, by the variables that a launcher sets.

use std::env;

use anyhow::{Context, Result, ensure};

/// This process's place in a job that a launcher started.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub launcher: &'static str,
    pub rank: usize,
    pub count: usize,
    /// Among the ranks of this host.
    pub local_rank: usize,
    pub local_count: Option<usize>,
    /// What tells the job from others of its launcher. It may be empty.
    pub job: String,
}

/// The names of a launcher's variables. Of a list, the first that is set counts.
struct Launcher {
    name: &'static str,
    rank: &'static str,
    count: &'static str,
    local_rank: &'static [&'static str],
    local_count: &'static [&'static str],
    job: &'static [&'static str],
}

/// One launcher may start another, as srun does torchrun, so the usual inner ones come first.
const LAUNCHERS: [Launcher; 4] = [
    Launcher {
        name: "torchrun",
        rank: "RANK",
        count: "WORLD_SIZE",
        local_rank: &["LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"],
        local_count: &["LOCAL_WORLD_SIZE"],
        job: &["TORCHELASTIC_RUN_ID"],
    },
    Launcher {
        name: "mpirun",
        rank: "OMPI_COMM_WORLD_RANK",
        count: "OMPI_COMM_WORLD_SIZE",
        local_rank: &["OMPI_COMM_WORLD_LOCAL_RANK"],
        local_count: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
        job: &["PMIX_NAMESPACE"],
    },
    Launcher {
        name: "mpiexec or srun",
        rank: "PMI_RANK",
        count: "PMI_SIZE",
        local_rank: &["MPI_LOCALRANKID", "SLURM_LOCALID"],
        local_count: &["MPI_LOCALNRANKS"],
        job: &["SLURM_JOB_ID"],
    },
    Launcher {
        name: "srun",
        rank: "SLURM_PROCID",
        // Not SLURM_NTASKS, which the lone shell of a batch script has too.
        count: "SLURM_STEP_NUM_TASKS",
        local_rank: &["SLURM_LOCALID"],
        local_count: &[],
        job: &["SLURM_JOB_ID"],
    },
];

/// Looks up a variable.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn environment(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn number(variables: Variables, names: &[&str]) -> Result<Option<usize>> {
    let first = names.iter().find_map(|name| Some((name, variables(name)?)));
    let parse = |(name, value): (_, String)| {
        value.parse().with_context(|| format!("{name} is {value:?}, which is not a whole number"))
    };
    first.map(parse).transpose()
}

impl Launch {
    /// `None` if no launcher started this process.
    pub fn of_this_process() -> Result<Option<Self>> {
        Self::read(&environment)
    }

    fn read(variables: Variables) -> Result<Option<Self>> {
        for launcher in &LAUNCHERS {
            let Some(count) = number(variables, &[launcher.count])? else { continue };
            let Some(rank) = number(variables, &[launcher.rank])? else { continue };
            ensure!(
                rank < count,
                "{} is {rank}, but must be below {}, which is {count}",
                launcher.rank,
                launcher.count
            );
            return Ok(Some(Self {
                launcher: launcher.name,
                rank,
                count,
                local_rank: number(variables, launcher.local_rank)?.unwrap_or(rank),
                local_count: number(variables, launcher.local_count)?,
                job: launcher.job.iter().find_map(|name| variables(name)).unwrap_or_default(),
            }));
        }
        Ok(None)
    }
}

/// Where rank 0 listens for the other GPUs' ranks, or where they find it, as `host:port`.
#[cfg(any(feature = "cuda", test))]
fn meeting_place(launch: &Launch, variables: Variables) -> Result<String> {
    const USUAL_MASTER_PORT: usize = 29500;

    let is_one_host = launch.count == launch.local_count.unwrap_or(1);
    let host = variables("MASTER_ADDR").or(is_one_host.then(|| "127.0.0.1".into()));
    let host = host.context("set MASTER_ADDR on every rank to the host of rank 0")?;
    // torchrun's own store holds MASTER_PORT.
    let next = number(variables, &["MASTER_PORT"])?.unwrap_or(USUAL_MASTER_PORT).saturating_add(1);
    let port = number(variables, &["SGTULA_PORT"])?.unwrap_or(next);
    ensure!((1..=65535).contains(&port), "{port} is not a port; set SGTULA_PORT to a free one");
    // A host may know its own name as 127.0.1.1, where the others could not reach it.
    let is_name = host.parse::<std::net::IpAddr>().is_err() && host != "localhost";
    let is_spread = launch.local_count.is_none_or(|here| here < launch.count);
    let host = if launch.rank == 0 && is_name && is_spread { "0.0.0.0".into() } else { host };
    let is_bare_ipv6 = host.parse::<std::net::Ipv6Addr>().is_ok();
    Ok(if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

#[cfg(feature = "cuda")]
impl Launch {
    pub fn meeting_place(&self) -> Result<String> {
        meeting_place(self, &environment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(text: &str) -> impl Fn(&str) -> Option<String> {
        move |name| {
            text.split(' ')
                .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        }
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank_and_a_batch_script_has_none() {
        let batch = "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_LOCALID=0";
        let step = "SLURM_STEP_NUM_TASKS=2";
        let open_mpi = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1";
        for (text, expected) in [
            (String::new(), None),
            (batch.into(), None),
            (format!("{batch} WORLD_SIZE=2"), None),
            (format!("{batch} {step}"), Some([1, 2, 0])),
            (format!("{batch} {step} PMI_RANK=1 PMI_SIZE=2"), Some([1, 2, 0])),
            (format!("{batch} {step} {open_mpi}"), Some([3, 4, 1])),
            (format!("{batch} {step} RANK=13 WORLD_SIZE=16 LOCAL_RANK=5"), Some([13, 16, 5])),
        ] {
            let launch = Launch::read(&variables(&text)).unwrap();
            let found = launch.map(|launch| [launch.rank, launch.count, launch.local_rank]);
            assert_eq!(found, expected, "{text}");
        }
        for (text, cause) in [("RANK=2 WORLD_SIZE=2", "below"), ("RANK=a WORLD_SIZE=2", "RANK is")]
        {
            assert!(Launch::read(&variables(text)).unwrap_err().to_string().contains(cause));
        }
    }

    #[test]
    fn ranks_meet_beside_the_launchers_port() {
        for (text, expected) in [
            ("LOCAL_WORLD_SIZE=2", "127.0.0.1:29501"),
            ("MASTER_ADDR=first MASTER_PORT=400", "first:401"),
            ("RANK=0 MASTER_ADDR=first LOCAL_WORLD_SIZE=1", "0.0.0.0:29501"),
            ("RANK=0 MASTER_ADDR=first LOCAL_WORLD_SIZE=2", "first:29501"),
            ("RANK=0 MASTER_ADDR=localhost", "localhost:29501"),
            ("MASTER_ADDR=::1 MASTER_PORT=400 SGTULA_PORT=7", "[::1]:7"),
            ("LOCAL_WORLD_SIZE=1", "set MASTER_ADDR"),
            ("MASTER_ADDR=first MASTER_PORT=65535", "65536 is not a port"),
        ] {
            let text = format!("{text} RANK=1 WORLD_SIZE=2");
            let launch = Launch::read(&variables(&text)).unwrap().unwrap();
            let found = meeting_place(&launch, &variables(&text));
            assert!(
                found.unwrap_or_else(|error| error.to_string()).starts_with(expected),
                "{text}"
            );
        }
    }
}
