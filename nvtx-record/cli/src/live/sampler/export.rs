//! Turns the sampled addresses into frames with names.

use super::modules::{Address, Module};
use super::symbolizer;
use nvtx_record_convert::samples::{Frame, Samples};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// Samples whose stacks are still addresses. Naming them takes time, and needs no sampler.
pub(crate) struct Unnamed {
    pub(super) samples: Samples,
    pub(super) stacks: Vec<(u32, Vec<Address>)>,
    pub(super) modules: Vec<Arc<Module>>,
}

impl From<Unnamed> for Samples {
    fn from(unnamed: Unnamed) -> Self {
        unnamed.named()
    }
}

impl Unnamed {
    pub(crate) fn named(self) -> Samples {
        let Self {
            mut samples,
            stacks,
            modules,
        } = self;
        let mut addresses = vec![BTreeSet::new(); modules.len()];
        for &(module, address) in stacks.iter().flat_map(|(_, stack)| stack) {
            addresses[module as usize].insert(address);
        }
        // An address with inlined functions has several frames.
        let mut places = HashMap::<Address, std::ops::Range<u32>>::new();
        for ((number, module), addresses) in (0..).zip(&modules).zip(addresses) {
            let addresses: Vec<_> = addresses.into_iter().collect();
            for (&address, functions) in addresses.iter().zip(symbolizer::ask(module, &addresses)) {
                let module = module.path.rsplit('/').next().unwrap_or_default().into();
                let (bare, first) = (
                    Frame {
                        module,
                        address,
                        ..Frame::default()
                    },
                    samples.frames.len() as u32,
                );
                if functions.is_empty() {
                    samples.frames.push(bare.clone());
                }
                for (function, place, is_own) in functions {
                    let (file, line) = place.unzip();
                    samples.frames.push(Frame {
                        function: Some(function),
                        file,
                        line,
                        is_own,
                        ..bare.clone()
                    });
                }
                places.insert((number, address), first..samples.frames.len() as u32);
            }
        }
        let mut numbers = HashMap::new();
        for (number, stack) in stacks.into_iter().filter(|(_, stack)| !stack.is_empty()) {
            numbers.insert(number, samples.stacks.len() as u32);
            samples.stacks.push(
                stack
                    .iter()
                    .flat_map(|address| places[address].clone())
                    .collect(),
            );
        }
        for thread in samples
            .processes
            .iter_mut()
            .flat_map(|process| &mut process.threads)
        {
            for sighting in thread.blocks.iter_mut().chain(&mut thread.runs) {
                sighting.stack = sighting
                    .stack
                    .and_then(|stack| numbers.get(&stack).copied());
            }
        }
        samples
    }
}
