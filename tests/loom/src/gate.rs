//! The gate, and the pairing of pushes that have no guard.

use crate::gate_protocol::{ASK, CLOSED, Gate, OpenPushes, input};
use crate::sync::Ordering::*;
use loom::sync::Arc;

struct Client {
    gate: Gate,
    open_pushes: [OpenPushes; 1],
}

impl Client {
    fn refresh(&self) {
        self.gate.refresh(&self.open_pushes);
    }

    fn set(&self, reason: u32, is_paused: bool) {
        self.gate.set_paused(reason, is_paused);
        self.refresh();
    }

    /// No event that is wanted may be missed, and no pop of a push that was sent.
    fn assert_is_right(&self) {
        let (main, truth) = (self.gate.main.load(Relaxed), self.gate.true_value());
        assert!(
            main == truth || main == ASK,
            "the gate is {main}, not {truth}"
        );
        let has_pushes = self.open_pushes[0].0.load(Relaxed) > 0;
        let needs_pairing = main != CLOSED || has_pushes;
        assert!(
            !needs_pairing || self.gate.pairing.load(Relaxed) != 0,
            "pushes go untracked"
        );
    }
}

/// Runs two threads on a client whose gate has settled on these inputs.
fn check(inputs: u32, first: fn(&Client), second: fn(&Client)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let client = Arc::new(Client {
            gate: Gate::new(),
            open_pushes: Default::default(),
        });
        client
            .gate
            .inputs
            .store(input::SEARCHED | input::HAS_TOOL | inputs, Relaxed);
        client.refresh();
        let theirs = client.clone();
        let other = loom::thread::spawn(move || second(&theirs));
        first(&client);
        other.join().unwrap();
        client.assert_is_right();
    });
}

#[test]
fn the_switch_and_a_recording_that_race_leave_the_gate_right() {
    check(
        input::SWITCHED_OFF | input::IDLE,
        |client| client.set(input::SWITCHED_OFF, false),
        |client| client.set(input::IDLE, false),
    );
}

#[test]
fn a_recording_that_begins_is_not_shut_out_by_a_call_site() {
    check(
        input::IDLE,
        |client| client.gate.set_paused(input::IDLE, false),
        Client::refresh,
    );
}

#[test]
fn a_push_that_races_with_the_switch_keeps_its_pop() {
    check(
        0,
        |client| client.gate.add_open_push(&client.open_pushes[0]),
        |client| client.set(input::SWITCHED_OFF, true),
    );
}

#[test]
fn a_last_pop_does_not_stop_the_pairing_of_a_recording_that_begins() {
    check(
        input::IDLE,
        |client| {
            client.gate.add_open_push(&client.open_pushes[0]);
            client
                .gate
                .remove_open_push(&client.open_pushes[0], &client.open_pushes);
        },
        |client| client.set(input::IDLE, false),
    );
}
