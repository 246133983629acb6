//! How the ranks find each other: rank 0 listens, and each of the others says who it is.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use sgtula_core::Error as Invalid;

use super::lifelines::{receive, send};
use crate::Error;

/// Starts a greeting, and is the answer to one. The number changes with the protocol.
const MAGIC: &[u8] = b"sgtula ranks 1";
const MOST_JOB_BYTES: usize = 1024;
const MOST_MESSAGE_BYTES: u64 = 2048;

const PATIENCE: Duration = Duration::from_secs(300);
const ANSWER_TIME: Duration = Duration::from_secs(20);
const RETRY_PERIOD: Duration = Duration::from_millis(50);

/// Who a process says it is.
pub struct Member {
    rank: u32,
    count: u32,
    job: Vec<u8>,
}

impl Member {
    pub fn new(rank: usize, count: usize, job: &[u8]) -> Result<Self, Invalid> {
        let fits = (1..=i32::MAX as usize).contains(&count);
        Invalid::check_setting(fits, "the number of ranks", "from 1 to 2^31 - 1")?;
        Invalid::check_setting(rank < count, "a rank", "less than the number of ranks")?;
        Invalid::check_setting(
            job.len() <= MOST_JOB_BYTES,
            "a job's digest",
            "at most 1024 bytes",
        )?;
        Ok(Self { rank: rank as u32, count: count as u32, job: job.into() })
    }

    fn greeting(&self) -> Vec<u8> {
        [MAGIC, &self.rank.to_le_bytes(), &self.count.to_le_bytes(), &self.job].concat()
    }

    /// `None` for anything but one of our own processes.
    fn hear(stream: &TcpStream) -> Option<Self> {
        stream.set_nonblocking(false).and(stream.set_read_timeout(Some(ANSWER_TIME))).ok()?;
        let greeting = receive(stream, MOST_MESSAGE_BYTES).ok()?.ok()?;
        let (&rank, rest) = greeting.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (&count, job) = rest.split_first_chunk()?;
        let [rank, count] = [rank, count].map(|word| u32::from_le_bytes(word) as usize);
        Self::new(rank, count, job).ok()
    }

    fn objection_to(&self, guest: &Self, joined: &BTreeMap<u32, TcpStream>) -> Option<String> {
        if guest.job != self.job {
            Some("it belongs to another job".into())
        } else if guest.count != self.count {
            Some(format!("it counts {} ranks, and rank 0 counts {}", guest.count, self.count))
        } else if guest.rank == 0 || joined.contains_key(&guest.rank) {
            Some("another process has that rank".into())
        } else {
            None
        }
    }
}

/// Rank 0's connections to the others in order, or another rank's to it.
pub fn meet(member: &Member, address: &str) -> Result<Vec<TcpStream>, Error> {
    let deadline = Instant::now() + PATIENCE;
    match (member.rank, member.count) {
        (_, 1) => Ok(Vec::new()),
        (0, _) => host(member, address, deadline),
        _ => visit(member, address, deadline).map(|stream| vec![stream]),
    }
    .map_err(Error::Ranks)
}

/// A process that is turned away does not end the wait, since it may be another job's mistake.
fn host(host: &Member, address: &str, deadline: Instant) -> Result<Vec<TcpStream>, String> {
    let cannot_listen = |error| format!("rank 0 cannot listen at {address}: {error}");
    let listener = TcpListener::bind(address).map_err(cannot_listen)?;
    listener.set_nonblocking(true).map_err(cannot_listen)?;
    let (greeted, guests) = mpsc::channel();
    let (mut joined, mut last_refusal) = (BTreeMap::new(), String::new());
    while let Some(missing) = (1..host.count).find(|rank| !joined.contains_key(rank)) {
        if Instant::now() > deadline {
            // A host's own name often stands for a loopback address, which this shows.
            let (bound, seconds) =
                (listener.local_addr().map_err(cannot_listen)?, PATIENCE.as_secs());
            let cause =
                format!("rank {missing} did not join at {bound} in {seconds} s{last_refusal}");
            joined.values().for_each(|stream| _ = send(stream, Err(&cause)));
            return Err(cause);
        }
        if let Ok((stream, _)) = listener.accept() {
            let greeted = greeted.clone();
            // On its own thread, so that a silent connection holds up no other.
            let hear = move || Member::hear(&stream).map(|guest| greeted.send((guest, stream)));
            _ = thread::Builder::new().spawn(hear);
        }
        let Ok((guest, stream)) = guests.recv_timeout(RETRY_PERIOD) else { continue };
        if let Some(objection) = host.objection_to(&guest, &joined) {
            let refusal = format!("rank {} was turned away at {address}: {objection}", guest.rank);
            _ = send(&stream, Err(&refusal));
            last_refusal = format!("; {refusal}");
        } else if send(&stream, Ok(MAGIC)).is_ok() {
            joined.insert(guest.rank, stream);
        }
    }
    Ok(joined.into_values().collect())
}

fn visit(guest: &Member, address: &str, deadline: Instant) -> Result<TcpStream, String> {
    let stream = loop {
        match connect(address) {
            Ok(stream) => break stream,
            Err(error) if error.kind() == ErrorKind::InvalidInput || Instant::now() > deadline => {
                return Err(format!(
                    "rank {} cannot reach rank 0 at {address}: {error}",
                    guest.rank
                ));
            }
            Err(_) => thread::sleep(RETRY_PERIOD),
        }
    };
    let answer = (stream.set_read_timeout(Some(ANSWER_TIME)))
        .and_then(|()| send(&stream, Ok(&guest.greeting())))
        .and_then(|()| receive(&stream, MOST_MESSAGE_BYTES));
    match answer {
        Ok(Ok(answer)) if answer == MAGIC => Ok(stream),
        Ok(Err(refusal)) => Err(refusal),
        _ => Err(format!("what listens at {address} is not rank 0 of this version of sgtula")),
    }
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let attempt = |address: SocketAddr| {
        let stream = TcpStream::connect_timeout(&address, ANSWER_TIME)?;
        // While nothing listens at a local port, a socket can be given that port and reach itself.
        if stream.local_addr()? == address {
            Err(ErrorKind::ConnectionRefused.into())
        } else {
            Ok(stream)
        }
    };
    let none = Err(ErrorKind::AddrNotAvailable.into());
    address.to_socket_addrs()?.fold(none, |found, address| found.or_else(|_| attempt(address)))
}
