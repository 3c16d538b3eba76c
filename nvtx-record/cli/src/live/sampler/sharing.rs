//! Hands the samples of a ring's recording to `nvtx-record snapshot`, over an abstract Unix socket
//! that is named after the recorded process. Each side deals only with its own user, or with root.

use super::family::Family;
use crate::procfs::Process;
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nvtx_record_convert::samples::{MAX_BYTES, Samples};
use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Mutex, PoisonError, Weak};
use std::time::Duration;

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(60));

fn address(process: u32) -> Option<SocketAddr> {
    // Containers may share a network and not their ids.
    let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |about| about.ino());
    SocketAddr::from_abstract_name(format!("nvtx-record-samples-{namespace}-{process}")).ok()
}

/// Whether the other end is of our user, of root, or of this other user.
fn is_trusted(stream: &UnixStream, other: u32) -> bool {
    let users = [0, nix::unistd::geteuid().as_raw(), other];
    getsockopt(stream, PeerCredentials).is_ok_and(|peer| users.contains(&peer.uid()))
}

pub(super) fn serve(root: u32, family: Weak<Mutex<Family>>) {
    let Some(listener) = address(root).and_then(|address| UnixListener::bind_addr(&address).ok())
    else {
        return;
    };
    std::thread::spawn(move || {
        for stream in listener
            .incoming()
            .map_while(Result::ok)
            .filter(|stream| is_trusted(stream, 0))
        {
            let Some(family) = family.upgrade() else {
                return;
            };
            let unnamed = family
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .export();
            let _ = stream
                .set_write_timeout(TIMEOUT)
                .and_then(|()| unnamed.named().write(&stream));
        }
    });
}

/// Asks whichever command is sampling this process, its child or one of its ancestors. Those samples
/// end now, and what is returned waits for them.
pub(in crate::live) fn ask_recorder(
    id: u32,
    children: &[u32],
) -> Option<impl FnOnce() -> Option<Samples> + use<>> {
    let ancestors = Process::of(id)?.ancestors().map(|ancestor| ancestor.id);
    let owner = std::fs::metadata(format!("/proc/{id}")).ok()?.uid();
    let connect = |id| {
        UnixStream::connect_addr(&address(id)?)
            .ok()
            .filter(|stream| is_trusted(stream, owner))
    };
    let stream = [id]
        .iter()
        .chain(children)
        .copied()
        .chain(ancestors)
        .find_map(connect)?;
    Some(move || {
        let mut json = Vec::new();
        stream
            .set_read_timeout(TIMEOUT)
            .and_then(|()| stream.take(MAX_BYTES).read_to_end(&mut json))
            .ok()?;
        Samples::parse(&json).ok()
    })
}
