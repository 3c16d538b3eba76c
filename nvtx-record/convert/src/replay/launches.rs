//! Gives each device range to the push/pop range that launched it.

use super::Replay;
use super::gpu_waits::Launched;
use crate::device_ranges::{DeviceRange, name_hash};
use crate::model::Field;
use crate::report::GpuTime;
use crate::sink::{Scope, Sink};

/// A span can be tied to a stream from inside others. So many are searched.
const MAX_SEARCHED: usize = 32;
/// What the client calls a device range once it has no room for further names.
const TOO_MANY_NAMES: &str = "(too many names)";

pub(super) fn gpu_time(range: DeviceRange) -> GpuTime {
    GpuTime {
        count: 1,
        total: if range.is_recursive {
            0
        } else {
            range.duration()
        },
        self_time: range.duration().saturating_sub(range.nested),
    }
}

impl<S: Sink> Replay<S> {
    pub(super) fn device_range(&self, launch: u64) -> Option<DeviceRange> {
        let serial = self.file.threads[self.file.current].process_serial;
        Some(self.file.device_ranges.of(serial, launch)?.0)
    }

    /// One of a stack's ranges launches a device range at this time.
    pub(super) fn launch(&mut self, stack: usize, launch: u64, time: u64) -> Option<()> {
        let file = &mut self.file;
        let thread = &mut file.threads[file.current];
        let (range, stream) = file.device_ranges.of(thread.process_serial, launch)?;
        let [start, end] = [range.start, range.end].map(|time| time.saturating_add(file.shift));
        let is_its_launch = |scope: &&mut Scope| {
            [&*scope.opening.label.name, TOO_MANY_NAMES]
                .map(name_hash)
                .contains(&range.name_hash)
        };
        let mut scopes = file.stacks[stack]
            .scopes
            .iter_mut()
            .rev()
            .take(MAX_SEARCHED);
        let scope = scopes.find(is_its_launch);
        if self.selection.keeps_time(start)
            && scope.as_ref().is_none_or(|scope| scope.is_in_kept_domain)
        {
            self.sink
                .waited(thread.process, stream, start.saturating_sub(time));
        }
        let scope = scope?;
        scope.gpu.add(gpu_time(range));
        scope
            .opening
            .fields
            .push(Field::flow(("launch", thread.process, launch)));
        thread.readings.launches.add(Launched {
            name: scope.name.id,
            launched: time,
            opened: scope.opening.time,
            start,
            end,
            is_recursive: range.is_recursive,
        });
        Some(())
    }
}
