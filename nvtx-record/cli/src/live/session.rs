//! The clients of one attachment, and their recordings. Each copy of the client has a recording of
//! its own, which the children that it forks meanwhile share.

use super::block::ENDED;
use super::client::{Begun, Client};
use super::discovery::Found;
use super::sampler::Sampler;
use crate::terminal::warn;
use crate::triggers::Triggers;
use crate::{Result, ending, system};
use nvtx_record_convert::Drain;
use nvtx_record_format::settings::Settings;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;

/// A log is closed when this many searches in a row have found no process that has it.
const SEARCHES_BEFORE_CLOSING: u32 = 3;

pub(super) struct Session<'a> {
    settings: Settings,
    folder: &'a Path,
    searches: Receiver<Vec<Found>>,
    sampler: Option<&'a Sampler>,
    /// Each with the name of its process.
    clients: Vec<(Client, String)>,
    connections: Vec<Connection>,
    /// How many there have been.
    connected: usize,
    /// The processes that cannot be recorded, and why. The user has been told of the first `told`.
    refusals: Vec<(u32, String, String)>,
    told: usize,
    /// Whether a client was found only after the recording had begun.
    has_latecomers: bool,
}

/// One recording, and the file that it goes to.
struct Connection {
    begun: Begun,
    inode: Option<u64>,
    path: PathBuf,
    /// `None` for a ring.
    drain: Option<Drain>,
    searches_missed: u32,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        settings: Settings,
        folder: &'a Path,
        first: Vec<Found>,
        searches: Receiver<Vec<Found>>,
        sampler: Option<&'a Sampler>,
    ) -> Self {
        let mut session = Self {
            settings,
            folder,
            searches,
            sampler,
            clients: Vec::new(),
            connections: Vec::new(),
            connected: 0,
            refusals: Vec::new(),
            told: 0,
            has_latecomers: false,
        };
        for found in first {
            session.add_clients(found);
        }
        session
    }

    fn clients(&self) -> impl Iterator<Item = &Client> {
        self.clients.iter().map(|(client, _)| client)
    }

    pub(super) fn has_begun(&self) -> bool {
        self.connected > 0
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.clients().any(Client::is_waiting)
    }

    pub(super) fn has_clients(&self) -> bool {
        self.clients().any(|client| client.block.is_there())
    }

    pub(super) fn is_switched_off(&self) -> bool {
        self.clients()
            .any(|client| client.inode.is_some() && client.block.is_switched_off())
    }

    pub(super) fn saved_bytes(&self) -> u64 {
        let drains = self
            .connections
            .iter()
            .flat_map(|connection| &connection.drain);
        drains.map(Drain::size).sum()
    }

    pub(super) fn first_refusal(&self) -> Option<&str> {
        self.refusals.first().map(|(_, _, cause)| cause.as_str())
    }

    fn add_refusal(&mut self, id: u32, name: &str, cause: String) {
        if !self
            .refusals
            .iter()
            .any(|known| known.0 == id && known.2 == cause)
        {
            self.refusals.push((id, name.into(), cause));
        }
    }

    pub(super) fn tell_refusals(&mut self) {
        for (id, name, cause) in &self.refusals[self.told..] {
            if cause != ENDED {
                warn(format_args!(
                    "events of process {id} ({name}) are missing: {cause}"
                ));
            }
        }
        self.told = self.refusals.len();
    }

    /// Saves the full chunks, and takes the next step with each client that is not recording yet.
    /// Says whether there is more to do soon.
    pub(super) fn take_turn(&mut self) -> Result<bool> {
        let mut is_busy = false;
        for Connection { begun, drain, .. } in &mut self.connections {
            begun.log.renew_lease();
            if let Some(drain) = drain {
                is_busy |= drain.take_full_chunks(&begun.log)?;
            }
        }
        if let Ok(search) = self.searches.try_recv() {
            self.close_unused(&search)?;
            self.clients
                .retain(|(client, _)| client.block.is_there() && !client.is_replaced());
            for found in search {
                self.add_clients(found);
            }
        }
        for index in 0..self.clients.len() {
            if self.clients[index].0.is_waiting() {
                self.advance(index)?;
            }
        }
        Ok(is_busy)
    }

    fn add_clients(&mut self, found: Found) {
        let Found { id, name, .. } = &found;
        if let (true, Some(obstacle)) = (found.blocks.is_empty(), &found.obstacle) {
            self.add_refusal(*id, name, obstacle.clone());
        }
        for block in &found.blocks {
            let twins = || {
                self.clients()
                    .filter(|known| known.block.address == block.address)
            };
            if twins().any(|known| known.block.process.id == *id) {
                continue;
            }
            let mut client = Client::new(block.clone());
            // A child that was forked during the recording has its parent's log.
            let ours = twins().map(|known| known.inode);
            let orphaned = self.connections.iter().map(|connection| connection.inode);
            let is_mapped = |inode: &u64| found.logs.contains(inode) && block.is_recording();
            client.inode = ours.chain(orphaned).flatten().find(is_mapped);
            if client.inode.is_none() {
                self.has_latecomers |= self.has_begun();
                let asked = match &found.obstacle {
                    Some(obstacle) => Err(obstacle.as_str().into()),
                    None => client.prepare(),
                };
                if let Err(cause) = asked {
                    self.add_refusal(*id, name, cause.to_string());
                }
            }
            self.clients.push((client, name.clone()));
        }
    }

    fn advance(&mut self, index: usize) -> Result<()> {
        let (client, name) = &mut self.clients[index];
        let id = client.block.process.id;
        match client.advance(&self.settings) {
            Ok(None) => {}
            Ok(Some(begun)) => {
                let path = self.folder.join(format!("{id}-{}.log", self.connected));
                let drain = match self.settings.ring {
                    Some(_) => None,
                    None => Some(Drain::new(&begun.log, &path)?),
                };
                self.connections.push(Connection {
                    begun,
                    inode: client.inode,
                    path,
                    drain,
                    searches_missed: 0,
                });
                self.connected += 1;
            }
            // The next search finds the new copy.
            Err(_) if client.is_replaced() => {}
            Err(cause) => {
                client.give_up();
                let name = name.clone();
                self.add_refusal(id, &name, cause.to_string());
            }
        }
        Ok(())
    }

    /// Saves and frees the logs of processes that have ended. Rings stay for the triggers to save.
    fn close_unused(&mut self, search: &[Found]) -> Result<()> {
        let mapped: HashSet<_> = search.iter().flat_map(|found| &found.logs).collect();
        for connection in &mut self.connections {
            let is_mapped = connection
                .inode
                .is_some_and(|inode| mapped.contains(&inode));
            let has_client = self
                .clients
                .iter()
                .any(|(client, _)| client.inode == connection.inode);
            if !is_mapped && !has_client && connection.searches_missed > 0 {
                connection.begun.log.note_end();
            }
            connection.searches_missed += 1;
            if is_mapped || has_client {
                connection.searches_missed = 0;
            }
        }
        let is_unused = |connection: &mut Connection| {
            connection.searches_missed >= SEARCHES_BEFORE_CLOSING && connection.drain.is_some()
        };
        self.connections
            .extract_if(.., is_unused)
            .try_for_each(Connection::close)
    }

    pub(super) fn reason_to_stop(&self) -> Option<&'static str> {
        for Connection { begun, drain, .. } in &self.connections {
            if drain
                .as_ref()
                .is_some_and(|drain| drain.size() >= self.settings.size_limit())
            {
                return Some("the log has reached the size limit, which --max-size sets");
            }
            if begun.log.is_over() {
                return Some(
                    "the program has ended the recording, because this command stood still for \
                     over two seconds",
                );
            }
        }
        None
    }

    pub(super) fn look_at_triggers(&self, triggers: &mut Triggers<'_>) {
        if self.settings.triggers.is_empty() {
            return;
        }
        for Connection { begun, path, .. } in &self.connections {
            triggers.look_at(path, &begun.log);
        }
        triggers.save(
            || self.sampler.map(Sampler::take),
            |folder| {
                for Connection { begun, path, .. } in &self.connections {
                    begun
                        .log
                        .copy_to(&folder.join(path.file_name().unwrap_or_default()))?;
                }
                Ok(())
            },
        );
    }

    /// Saves what is left, and leaves the programs idle whatever happens.
    pub(super) fn finish(mut self, triggers: &mut Triggers<'_>) -> Result<()> {
        self.tell_what_is_missing();
        for (client, _) in &mut self.clients {
            client.give_up();
        }
        let connections = self.connections.iter_mut();
        let (logs, mut drains): (Vec<_>, Vec<_>) = connections
            .map(|connection| (&connection.begun.log, &mut connection.drain))
            .unzip();
        ending::finish(&logs, || {
            for (log, drain) in logs.iter().zip(&mut drains) {
                log.renew_lease();
                let _ = drain.as_mut().map(|drain| drain.take_full_chunks(log));
            }
            self.clients
                .iter()
                .any(|(client, _)| client.block.is_there())
        });
        self.look_at_triggers(triggers);
        let mut saved = Ok(());
        for connection in self.connections {
            saved = saved.and(connection.close());
        }
        for (client, _) in &self.clients {
            if client.inode.is_some() {
                let _ = client.block.wake();
            }
        }
        saved
    }

    fn tell_what_is_missing(&mut self) {
        self.tell_refusals();
        let recorded = self.clients().filter(|client| !client.is_waiting());
        let mut mentioned: HashSet<_> = recorded.map(|client| client.block.process.id).collect();
        for (client, name) in &self.clients {
            let id = client.block.process.id;
            if client.block.is_there() && mentioned.insert(id) {
                warn(format_args!(
                    "process {id} ({name}) reached no NVTX call. If it has only `tracing` spans, \
                     it must call nvtx_tracing::allow_attach()"
                ));
            }
        }
        if self.has_latecomers {
            warn(
                "programs or libraries were loaded during the recording, and their events are \
                 missing for the moment that it took to find them",
            );
        }
    }
}

impl Connection {
    fn close(self) -> Result<()> {
        let Begun { log, file } = self.begun;
        let saved = match self.drain {
            Some(drain) => drain.finish(&log),
            None => log.copy_to(&self.path),
        };
        system::free_chunks(&file);
        log.end();
        Ok(saved?)
    }
}
