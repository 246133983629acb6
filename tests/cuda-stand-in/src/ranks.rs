//! NCCL's transport, between processes on one machine: a socket from each rank to rank 0.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::OnceLock;

pub type Id = [u8; 128];

fn address(id: &Id) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(&id[..64])
}

pub fn listen(id: &Id) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&address(id)?)
}

pub struct Ranks {
    pub rank: usize,
    pub count: usize,
    /// Rank 0's to the others in order, or another rank's to it.
    pub links: OnceLock<io::Result<Vec<UnixStream>>>,
    aborted: OnceLock<()>,
}

impl Ranks {
    pub fn new(rank: usize, count: usize) -> Self {
        Self { rank, count, links: OnceLock::new(), aborted: OnceLock::new() }
    }

    /// Rank 0 has the listener.
    pub fn connect(&self, id: &Id, listener: Option<UnixListener>) -> io::Result<Vec<UnixStream>> {
        let Some(listener) = listener else {
            let link = UnixStream::connect_addr(&address(id)?)?;
            send(&link, &[self.rank as f32, self.count as f32])?;
            return receive(&link).map(|_| vec![link]);
        };
        let greeted =
            |link: io::Result<UnixStream>| link.and_then(|link| Ok((receive(&link)?, link)));
        let mut links: Vec<_> =
            listener.incoming().take(self.count - 1).map(greeted).collect::<Result<_, _>>()?;
        links.sort_by_key(|(greeting, _)| greeting[0] as usize);
        let admit = |(rank, (greeting, link)): (usize, (Vec<f32>, UnixStream))| match greeting
            == [rank as f32, self.count as f32]
        {
            true => send(&link, &[]).map(|()| link),
            false => Err(io::Error::other("a rank is repeated, or has another count")),
        };
        (1..).zip(links).map(admit).collect()
    }

    /// If a rank has gone this hangs until it is aborted, as a kernel does, and then gives NaN.
    pub fn mean(&self, mut values: Vec<f32>) -> Result<Vec<f32>, String> {
        let len = values.len();
        values.iter_mut().for_each(|value| *value *= 1.0 / self.count as f32);
        match self.sum(values) {
            Ok(sums) => Ok(sums),
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Err(error.to_string()),
            Err(_) => {
                self.aborted.wait();
                Ok(vec![f32::NAN; len])
            }
        }
    }

    fn sum(&self, mut sums: Vec<f32>) -> io::Result<Vec<f32>> {
        let links = self.links();
        if self.rank > 0 {
            return send(&links[0], &sums).and_then(|()| receive(&links[0]));
        }
        for link in links {
            let values = receive(link)?;
            if values.len() != sums.len() {
                let cause =
                    format!("NCCL: the ranks reduce {} and {} values", sums.len(), values.len());
                return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
            }
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        links.iter().try_for_each(|link| send(link, &sums)).map(|()| sums)
    }

    fn links(&self) -> &[UnixStream] {
        self.links.get().and_then(|links| links.as_deref().ok()).unwrap_or_default()
    }

    pub fn abort(&self) {
        _ = self.aborted.set(());
        self.links().iter().for_each(|link| _ = link.shutdown(Shutdown::Both));
    }
}

fn send(mut link: &UnixStream, values: &[f32]) -> io::Result<()> {
    link.write_all(&values.len().to_ne_bytes())?;
    link.write_all(&bytes_of(values))
}

fn receive(mut link: &UnixStream) -> io::Result<Vec<f32>> {
    let mut len = [0; _];
    link.read_exact(&mut len)?;
    let mut bytes = vec![0; usize::from_ne_bytes(len) * size_of::<f32>()];
    link.read_exact(&mut bytes).map(|()| floats_of(&bytes))
}

pub fn bytes_of(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_ne_bytes()).collect()
}

pub fn floats_of(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}
