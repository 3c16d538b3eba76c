//! Writes the trace's file, if need be on a thread of its own: the kernel's copying is a quarter of
//! a conversion's time.

use std::fs::File;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;

pub(crate) enum TraceFile {
    Direct(File),
    Threaded {
        full: SyncSender<Vec<u8>>,
        /// Buffers that can be filled again.
        empty: Receiver<Vec<u8>>,
        thread: JoinHandle<io::Result<()>>,
    },
    Closed,
}

impl TraceFile {
    pub(crate) fn threaded(mut file: File) -> io::Result<Self> {
        let ((full, to_write), (written, empty)) = (sync_channel::<Vec<u8>>(1), channel());
        let thread = std::thread::Builder::new().spawn(move || {
            for mut buffer in to_write {
                file.write_all(&buffer)?;
                buffer.clear();
                let _ = written.send(buffer);
            }
            Ok(())
        })?;
        Ok(Self::Threaded {
            full,
            empty,
            thread,
        })
    }

    /// Leaves the buffer empty. The error may be that of an earlier write.
    pub(super) fn write(&mut self, buffer: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Direct(file) => file.write_all(buffer)?,
            Self::Threaded { full, empty, .. } => {
                let next = empty.try_recv().unwrap_or_default();
                if full.send(std::mem::replace(buffer, next)).is_err() {
                    return self.close();
                }
            }
            Self::Closed => return Err(io::ErrorKind::BrokenPipe.into()),
        }
        buffer.clear();
        Ok(())
    }

    /// Waits until all is written.
    pub(super) fn close(&mut self) -> io::Result<()> {
        let Self::Threaded { full, thread, .. } = std::mem::replace(self, Self::Closed) else {
            return Ok(());
        };
        drop(full);
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
