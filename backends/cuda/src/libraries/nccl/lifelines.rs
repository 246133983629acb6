//! The connections between rank 0 and the others. They carry gathers, and the news of a failure.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};

use crate::Error;

/// A machine that answers no probe for this long has gone. A busy process's kernel still answers.
const SILENCE: Duration = Duration::from_secs(60);

/// Bytes, or why there will be no more.
pub type Message = Result<Vec<u8>, String>;

pub fn send(mut stream: &TcpStream, message: Result<&[u8], &str>) -> io::Result<()> {
    let bytes = message.unwrap_or_else(str::as_bytes);
    let len = (bytes.len() as u64).to_le_bytes();
    stream.write_all(&[&[message.is_err().into()], &len[..], bytes].concat())
}

pub fn receive(mut stream: &TcpStream, most_bytes: u64) -> io::Result<Message> {
    let (mut header, mut bytes) = ([0; 9], Vec::new());
    stream.read_exact(&mut header)?;
    let [is_error, len @ ..] = header;
    let len = u64::from_le_bytes(len);
    if is_error > 1 || len > most_bytes {
        return Err(ErrorKind::InvalidData.into());
    } else if stream.take(len).read_to_end(&mut bytes)? as u64 != len {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(if is_error == 1 { Err(String::from_utf8_lossy(&bytes).into()) } else { Ok(bytes) })
}

/// The job's first failure. Rank 0 passes it on to all.
#[derive(Debug)]
pub struct Alarm {
    rank: usize,
    cause: OnceLock<String>,
    streams: Mutex<Vec<Arc<TcpStream>>>,
}

impl Alarm {
    pub fn check(&self) -> Result<(), Error> {
        self.cause.get().map_or(Ok(()), |cause| Err(Error::Ranks(cause.clone())))
    }

    pub fn raise_own(&self, error: &Error) {
        self.raise(format!("rank {} failed: {error}", self.rank));
    }

    /// Returns the first cause, which may be an earlier one.
    fn raise(&self, cause: String) -> Error {
        let cause = self.cause.get_or_init(|| cause);
        for stream in self.streams().drain(..) {
            _ = send(&stream, Err(cause));
            _ = stream.shutdown(Shutdown::Both);
        }
        Error::Ranks(cause.clone())
    }

    fn streams(&self) -> MutexGuard<'_, Vec<Arc<TcpStream>>> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The lock keeps news of a rank that has left from overtaking the others' copies. A broken
    /// connection is for its listener to report.
    fn send_to_all(&self, bytes: &[u8]) {
        self.streams().iter().for_each(|stream| _ = send(stream, Ok(bytes)));
    }

    fn listen(&self, peer: usize, stream: &TcpStream, inbox: &Sender<Vec<u8>>) {
        self.raise(loop {
            match receive(stream, u64::MAX) {
                Ok(Ok(bytes)) => _ = inbox.send(bytes),
                Ok(Err(cause)) => break cause,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    break format!("rank {peer} has left the job");
                }
                Err(error) => break format!("rank {peer} has left the job ({error})"),
            }
        });
    }
}

#[derive(Debug)]
pub struct Lifelines {
    alarm: Arc<Alarm>,
    inboxes: Vec<Receiver<Vec<u8>>>,
}

impl Lifelines {
    /// Rank 0 has a stream for each of the others, in order. They have one each, to it.
    pub fn new(rank: usize, streams: Vec<TcpStream>) -> Result<Self, Error> {
        let streams: Vec<_> = streams.into_iter().map(Arc::new).collect();
        let alarm = Alarm { rank, cause: OnceLock::new(), streams: Mutex::new(streams.clone()) };
        let mut lifelines = Self { alarm: Arc::new(alarm), inboxes: Vec::new() };
        for (peer, stream) in (usize::from(rank == 0)..).zip(streams) {
            let ((sender, inbox), alarm) = (mpsc::channel(), lifelines.alarm());
            let thread = thread::Builder::new().name(format!("sgtula-rank-{peer}"));
            keep_alive(&stream)
                .and_then(|()| thread.spawn(move || alarm.listen(peer, &stream, &sender)))
                .map_err(|error| Error::Ranks(format!("cannot listen to rank {peer}: {error}")))?;
            lifelines.inboxes.push(inbox);
        }
        Ok(lifelines)
    }

    pub fn alarm(&self) -> Arc<Alarm> {
        self.alarm.clone()
    }

    pub fn gather(&mut self, own: &[u8]) -> Result<Vec<u8>, Error> {
        let alarm = &self.alarm;
        // A listener raises the alarm before it hangs up, so its cause is the one returned.
        let next = |inbox: &Receiver<_>| inbox.recv().map_err(|end| alarm.raise(end.to_string()));
        if alarm.rank > 0 {
            alarm.send_to_all(own);
            return next(&self.inboxes[0]);
        }
        let mut all = own.to_vec();
        for (peer, inbox) in (1..).zip(&self.inboxes) {
            let bytes = next(inbox)?;
            if bytes.len() != own.len() {
                let (theirs, ours) = (bytes.len(), own.len());
                return Err(alarm.raise(format!(
                    "the ranks are out of step: rank {peer} gathers {theirs} bytes, and rank 0 {ours}"
                )));
            }
            all.extend(bytes);
        }
        alarm.send_to_all(&all);
        Ok(all)
    }
}

impl Drop for Lifelines {
    fn drop(&mut self) {
        self.alarm.raise(format!("rank {} has left the job", self.alarm.rank));
    }
}

/// A machine that loses power closes no connection.
fn keep_alive(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(None)?;
    let socket = SockRef::from(stream);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(SILENCE))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(SILENCE / 6).with_interval(SILENCE / 6))
}
